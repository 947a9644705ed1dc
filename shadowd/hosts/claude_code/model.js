// Handles `shadow-model-call` with Claude Code's own connection to its model.

import { Replies, textBlocks, textOf } from "./shared/replies.js";

const MAX_TOKENS = 16384;
const MARK = { cache_control: { type: "ephemeral" } };
const EFFORTS = { minimal: "low", off: "low" };

/** Returns the handler for model calls. `complete` is Claude Code's `$.model.complete`. */
export function modelCaller(complete) {
  const replies = new Replies();

  return async ({ run_id, model, system, messages, tools, thinking_level }, signal) => {
    const turns = merged(messages.map((each) => replies.find(run_id, each) ?? toApi(each)));
    // The API allows four cache marks. The system prompt and the shared blocks use two more.
    if (turns.length > 1) Object.assign(turns.at(-1).content.at(-1), MARK);
    const request = {
      model: model.replace(/^anthropic\//, ""),
      system: textBlocks(system).map(({ text }) => ({ text, cache: true })),
      prompt: turns,
      maxTokens: MAX_TOKENS,
    };
    if (tools?.length) {
      request.tools = tools.map(({ input_schema, ...tool }) => ({
        ...tool,
        inputSchema: input_schema,
      }));
    }
    if (thinking_level) {
      request.effort = EFFORTS[thinking_level] ?? thinking_level;
      request.thinking = thinking_level !== "off";
    }
    const reply = await complete(request, { signal });
    if (!reply.isAnswered && reply.reason !== "empty-reply") {
      throw new Error([reply.reason, reply.status, reply.error].filter(Boolean).join(" "));
    }

    const content = reply.content ?? textBlocks(reply.text);
    const calls = content.filter((block) => block.type === "tool_use");
    const message = {
      role: "assistant",
      content: textOf(content),
      tool_calls: calls.map(({ id, name, input }) => ({ id, name, arguments: input })),
    };
    replies.keep(run_id, message, { role: "assistant", content });
    const { usage } = reply;
    // Claude Code does not pass on why the model stopped.
    const ending = usage.output_tokens >= MAX_TOKENS ? "max_tokens" : "end";
    return {
      message,
      stop_reason: calls.length > 0 ? "tool_use" : ending,
      usage: {
        input: usage.input_tokens,
        output: usage.output_tokens,
        cache_read: usage.cache_read_input_tokens,
        cache_write: usage.cache_creation_input_tokens,
        cost_usd: null,
      },
    };
  };
}

function toApi({ role, content, blocks: pieces, tool_calls, tool_call_id, is_error }) {
  const blocks =
    pieces?.map(({ text, cache }) => ({ type: "text", text, ...(cache && MARK) })) ??
    textBlocks(content);
  if (role === "tool") {
    const result = {
      tool_use_id: tool_call_id,
      content: textOf(blocks),
      is_error: Boolean(is_error),
    };
    return { role: "user", content: [{ type: "tool_result", ...result }] };
  }
  for (const { id, name, arguments: input } of tool_calls ?? []) {
    blocks.push({ type: "tool_use", id, name, input });
  }
  return { role, content: blocks };
}

/** Joins adjacent messages of one role and drops empty ones, as the Messages API requires. */
function merged(messages) {
  const turns = [];
  for (const { role, content } of messages.filter((message) => message.content.length > 0)) {
    if (turns.at(-1)?.role === role) turns.at(-1).content.push(...content);
    else turns.push({ role, content: [...content] });
  }
  return turns;
}
