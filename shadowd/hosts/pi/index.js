// The Pi extension. Pi loads it anew for each session, so each session has a daemon of its own.

import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";

import { Box, Text } from "@earendil-works/pi-tui";

import { Daemon } from "./shared/daemon.js";
import installed from "./shared/installed.js";
import { node } from "./shared/node.js";
import { Session } from "./shared/session.js";
import { agentTools, runAgentTool } from "./shared/tools.js";
import { modelCaller } from "./model.js";

const REPORT = "shadow-report";
const CONTEXT = "shadow-context";
// A tool named `tool_search` would displace Pi's own, which its MCP support depends on.
const PI_NAMES = { tool_search: "shadow_tool_search" };
const NOTE_MS = 100;

export default function shadowd(pi) {
  let daemon;
  let session;
  let isUnanswered = false;
  let isOpen = true;

  pi.on("session_start", (_event, ctx) => {
    daemon = new Daemon({
      ...node,
      name: "pi",
      servesModels: true,
      canAsk: ctx.hasUI,
      tell: (text, level) => tell(ctx, text, level),
    });
    const host = {
      indicate: (text) => ctx.ui.setStatus("shadowd", text && dim(ctx, text)),
      // The delay makes the note appear below the report.
      note: (text) => ctx.hasUI && setTimeout(() => isOpen && ctx.ui.notify(text, "info"), NOTE_MS),
      alert: (text) => tell(ctx, text, "warning"),
      batchArrived: () => wakeIfIdle(ctx),
      callModel: modelCaller(ctx),
    };
    session = new Session(
      daemon,
      ctx.sessionManager.getSessionId(),
      host,
      setting(ctx),
      visible(ctx),
    );
  });

  pi.on("input", ({ text, source }) => {
    if (source === "extension") session.message({ role: "user", origin: "host", content: text });
    else session.prompt(text);
  });

  pi.on("before_agent_start", async (event, ctx) => {
    session.update({ ...setting(ctx), capabilities: capabilities(event.systemPromptOptions) });
    if (event.messageType === "custom") return undefined;
    // Pi would wait here for the daemon to start, which is worth it only if it has something to add.
    if (!daemon.hasAnswered && !mayPredict(ctx.cwd)) return session.skipPreparation();
    const content = await session.prepare(event.prompt);
    return content && { message: { customType: CONTEXT, content, display: false } };
  });

  pi.on("message_end", ({ message }) => {
    // User messages were already sent by the `input` handler, and reports by `session.take`.
    if (message.role === "user" || message.customType === REPORT) return;
    // Nested calls were already sent by the `tool_result` handler.
    const rest = { ...message, nestedCalls: undefined };
    for (const translated of translate(rest)) session.message(translated);
  });

  pi.on("tool_call", async ({ toolCallId, toolName, input }, ctx) => {
    const { cwd, signal } = ctx;
    const call = { id: toolCallId, name: toolName, arguments: input, cwd };
    const { decision, reason } = await session.beforeTool(call, signal);
    if (decision === "deny") return { block: true, reason };
    if (decision !== "ask") return undefined;
    // "No" comes first, so that a stray Enter destroys nothing.
    const choice = await ctx.ui.select(`${reason}\nRun this call?`, ["No", "Yes"], { signal });
    if (choice === "Yes") return undefined;
    return { block: true, reason: `${installed.prompts.not_allowed}\n${reason}` };
  });

  // Tool calls made by a `codemode` script have no message, so their output is only seen here.
  pi.on("tool_result", ({ parentToolCallId, toolCallId, toolName, input, content, isError }) => {
    if (!parentToolCallId) return;
    const call = { type: "toolCall", id: toolCallId, name: toolName, arguments: input };
    session.message({ role: "assistant", content: [call] });
    session.message({ role: "toolResult", toolCallId, toolName, content, isError });
  });

  // Wait for reviews here, because Esc cannot interrupt a wait in `agent_before_settle`.
  pi.on("turn_end", async (event, ctx) => {
    const { signal } = ctx;
    if (event.outcome === "aborted" || signal?.aborted) return undefined;
    session.update(setting(ctx));
    const goesOn = event.toolResults.length > 0 || event.continue || ctx.hasPendingMessages();
    isUnanswered = goesOn || event.outcome === "error";
    if (isUnanswered) session.turnEnd(event.outcome === "error" ? "error" : "ok");
    else await session.answered({ isHeadless: !ctx.hasUI, signal });
    if (event.outcome === "error" || signal?.aborted) return undefined;

    const batches = session.take({ waking: !goesOn, restate: !goesOn && ctx.mode === "print" });
    if (batches.length === 0) return undefined;
    const entries = batches.map((batch) => ({ type: "custom_message", ...asMessage(batch) }));
    return { entries: [...event.entries, ...entries], continue: true };
  });

  pi.on("agent_settled", (event, ctx) => {
    // Do not wake an agent that stopped without an answer, for example after a provider's error.
    if (event.aborted || isUnanswered) session.abort();
    else wakeIfIdle(ctx);
  });

  pi.on("session_compact", (_event, ctx) => session.history(visible(ctx), "compaction"));
  pi.on("session_tree", (_event, ctx) => session.history(visible(ctx), "branch"));
  pi.on("model_select", (_event, ctx) => session.update(setting(ctx)));
  pi.on("session_shutdown", () => {
    isOpen = false;
    return daemon?.close();
  });

  // Pi would draw a report as Markdown, which turns `__init__.py` into `init.py`.
  pi.registerMessageRenderer(REPORT, ({ content }, { outputPad }, theme) => {
    const box = new Box(outputPad, 1, (text) => theme.bg("customMessageBg", text));
    box.addChild(new Text(content, 0, 0));
    return box;
  });

  pi.registerCommand("shadow", {
    description: "Show, run, pause or change your Shadows",
    async handler(text, ctx) {
      const answer = await session.command(text);
      if (answer.text) tell(ctx, answer.text, "info");
      if (!answer.guide) return;
      session.delegate(text);
      pi.sendUserMessage(answer.guide, { deliverAs: "followUp" });
    },
  });

  for (const { name, description, input_schema } of agentTools) {
    pi.registerTool({
      name: PI_NAMES[name] ?? name,
      label: name,
      description,
      parameters: input_schema,
      executionMode: "sequential",
      async execute(_id, parameters, signal, _onUpdate, ctx) {
        const ask = (question, diff) => ctx.ui.confirm(question, diff, { signal });
        const result = await runAgentTool(session, name, parameters, ctx.hasUI ? ask : undefined);
        return { content: [{ type: "text", text: JSON.stringify(result) }], details: {} };
      },
    });
  }

  function wakeIfIdle(ctx) {
    if (!ctx.hasUI || !ctx.isIdle()) return;
    for (const batch of session.take({ waking: true })) {
      pi.sendMessage(asMessage(batch), { deliverAs: "steer", triggerTurn: true });
    }
  }

  function setting(ctx) {
    return {
      cwd: ctx.cwd,
      model: ctx.model && `${ctx.model.provider}/${ctx.model.id}`,
      thinking_level: ctx.thinkingLevel,
      system_prompt: ctx.getSystemPrompt(),
    };
  }

  function capabilities({ skills }) {
    const tools = pi.getAllTools().filter((tool) => tool.exposure !== "hidden");
    return [
      ...skills
        .filter((skill) => !skill.disableModelInvocation)
        .map(({ name, description, filePath }) => capability("skill", name, description, filePath)),
      ...tools.map(({ name, description }) =>
        capability(name.startsWith("mcp__") ? "mcp" : "tool", name, description),
      ),
    ];
  }
}

/** Whether the home's config, or one in this folder or above it, mentions a kind of prediction. */
function mayPredict(folder) {
  const isTop = dirname(folder) === folder;
  const files = installed.project_configs.map((name) => join(folder, name));
  if (isTop) files.push(installed.home_config);
  return files.some(mentionsPrediction) || (!isTop && mayPredict(dirname(folder)));
}

function mentionsPrediction(file) {
  try {
    return /prediction/i.test(readFileSync(file, "utf8"));
  } catch {
    return false;
  }
}

function capability(kind, name, description, path) {
  return { id: `${kind}:${name}`, kind, description, path };
}

function dim(ctx, text) {
  return ctx.mode === "tui" ? ctx.ui.theme.fg("dim", text) : text;
}

function tell(ctx, text, level) {
  if (ctx.hasUI) ctx.ui.notify(text, level);
  else process.stderr.write(`${text}\n`);
}

function asMessage(batch) {
  return { customType: REPORT, content: batch.text, display: true };
}

function visible(ctx) {
  return ctx.sessionManager.buildSessionProjection().messages.flatMap(translate);
}

/** Gives custom messages an origin. The daemon reads Pi's other messages as they are. */
function translate(message) {
  if (message.role === "system" || message.customType === CONTEXT) return [];
  if (message.role !== "custom") return [message];
  const origin = message.customType === REPORT ? "shadow" : "host";
  return [{ role: "user", origin, content: message.content }];
}
