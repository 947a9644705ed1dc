// Handles `shadow-model-call` with Pi's own connection to its model.

import { Replies, textBlocks, textOf } from "./shared/replies.js";

const STOPS = { toolUse: "tool_use", length: "max_tokens" };

export function modelCaller(ctx) {
  const replies = new Replies();

  return async (params, signal) => {
    const { run_id, system, messages, tools, thinking_level, cache_key } = params;
    const model = find(ctx, params.model);
    const context = {
      systemPrompt: textOf(textBlocks(system)),
      messages: messages.map(
        (message) => replies.find(run_id, message) ?? toPi(message, messages, model),
      ),
      tools: tools?.map(({ input_schema, ...tool }) => ({ ...tool, parameters: input_schema })),
    };
    const thinks = model.reasoning && thinking_level && thinking_level !== "off";
    const options = {
      signal,
      reasoning: thinks ? thinking_level : undefined,
      // Pi uses this as its cache key. Runs share it, so continuation must be turned off.
      sessionId: `shadowd-${cache_key}`,
      disableContinuation: true,
      onPayload: markSharedBlocks,
    };
    const reply = await ctx.modelRegistry.streamSimple(model, context, options).result();
    if (["error", "aborted"].includes(reply.stopReason)) {
      throw new Error(reply.errorMessage ?? reply.stopReason);
    }

    const calls = reply.content.filter((block) => block.type === "toolCall");
    const message = {
      role: "assistant",
      content: textOf(reply.content),
      tool_calls: calls.map((call) => ({
        id: call.id,
        name: call.name,
        arguments: call.arguments,
      })),
    };
    replies.keep(run_id, message, reply);
    const { input, output, cacheRead, cacheWrite, cost } = reply.usage;
    return {
      message,
      stop_reason: STOPS[reply.stopReason] ?? "end",
      // Pi gives a model with no known price a cost of zero.
      usage: {
        input,
        output,
        cache_read: cacheRead,
        cache_write: cacheWrite,
        cost_usd: cost.total || null,
      },
    };
  };
}

/** Finds a model by name, first at the main agent's provider and then as PROVIDER/ID. */
function find({ model: current, modelRegistry }, name) {
  if (!name || name === `${current?.provider}/${current?.id}`) return current;
  const [provider, ...id] = name.split("/");
  const model =
    modelRegistry.find(current?.provider, name) ?? modelRegistry.find(provider, id.join("/"));
  if (!model) throw new Error("Pi has no such model. `pi --list-models` lists them.");
  return model;
}

/** Moves Pi's cache mark from the last block to the one before it, which other runs share. */
function markSharedBlocks(payload) {
  const blocks = payload.messages?.at(-1)?.content;
  if (!Array.isArray(blocks) || payload.messages.some(({ role }) => role === "assistant")) return;
  const [shared, own] = blocks.slice(-2);
  if (!own?.cache_control) return;
  shared.cache_control = own.cache_control;
  delete own.cache_control;
}

function toPi(message, messages, { api, provider, id }) {
  const common = { content: textBlocks(message.blocks ?? message.content), timestamp: Date.now() };
  if (message.role === "user") return { ...common, role: "user" };
  if (message.role === "tool") {
    const calls = messages.flatMap((earlier) => earlier.tool_calls ?? []);
    return {
      ...common,
      role: "toolResult",
      toolCallId: message.tool_call_id,
      toolName: calls.find((call) => call.id === message.tool_call_id)?.name,
      isError: Boolean(message.is_error),
    };
  }
  const calls = (message.tool_calls ?? []).map((call) => ({ type: "toolCall", ...call }));
  const counts = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  return {
    ...common,
    role: "assistant",
    content: [...common.content, ...calls],
    api,
    provider,
    model: id,
    stopReason: calls.length > 0 ? "toolUse" : "stop",
    usage: { ...counts, totalTokens: 0, cost: { ...counts, total: 0 } },
  };
}
