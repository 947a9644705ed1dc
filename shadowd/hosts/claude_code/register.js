// The Claude Code plugin module. Node's APIs are not available here, so all I/O goes through `$`.

import { Daemon } from "./shared/daemon.js";
import { paragraphs, passOn, Session } from "./shared/session.js";
import { agentTools, runAgentTool } from "./shared/tools.js";
import { modelCaller } from "./model.js";

const OWN_TOOL = "mcp__shadowd__";
const HUMAN_ORIGINS = ["composer", "sdk", "bridge"];
// Splits a line into pieces that fit the 4 MiB limit of `$.process.send`, at up to 4 bytes a
// character.
const PIECE = /[^]{1,1000000}/gu;
const PAUSE_MS = 500;
const NOTE_MS = 100;

let daemon;
let host;
let session;
let isHeadless;
let isWorking = false;
let wasCutShort = false;
let queuedPrompt;
let hasTools = false;
/** The notices of calls that ran, which plain `claude -p` shows only if the agent repeats them. */
const unseenNotices = [];
let statusLine;
/** The running daemon's process `token`, and the callbacks for its output and exit. */
let child;

export function register(on) {
  on("session.start", async ($, e, next) => {
    isHeadless = !e.isInteractive;
    daemon = new Daemon({
      name: "claude-code",
      servesModels: true,
      canAsk: !isHeadless,
      spawn: (argv, listener) => spawn($, argv, listener),
      after(ms, action) {
        const timer = $.clock.after(ms, action);
        return () => timer.cancel();
      },
      // Claude Code already prefixes each log line with the plugin's name.
      tell: (text) => $.ui.log(text.replace(/^shadowd: /, "")),
    });
    host = {
      indicate(text) {
        if (text === statusLine) return;
        statusLine = text;
        $.ui.invalidate("ui.render");
      },
      // The delay makes the note appear below the report.
      note(text) {
        if (!isHeadless) $.clock.after(NOTE_MS, () => text.split("\n").forEach((l) => $.ui.log(l)));
      },
      alert: (text) => $.ui.log(text),
      // `/shadow send` delivers a batch during a command, when no prompt may start, so defer it.
      batchArrived: () => $.clock.after(0, () => isHeadless || isWorking || followUp($)),
      callModel: modelCaller((request, options) => $.model.complete(request, options)),
      callTool: (params) => callTool($, params),
    };
    await $.command.register({
      name: "shadow",
      description: "Show, run, pause or change your Shadows",
      immediate: true,
    });
    await open($);
    return next(e);
  });

  // Draw a dim row below the person's own status line. `$.ui.status` would look like a warning.
  on("ui.render", { component: "StatusLine" }, ($, e, next) => {
    const text = [e.props.text?.trimEnd(), statusLine].filter(Boolean).join("\n");
    return next(statusLine ? { ...e, props: { ...e.props, text } } : e);
  });

  on("prompt.submit", async ($, e, next) => {
    if (e.origin.kind === "plugin" && e.origin.name === $.plugin.name) return next(e);
    await open($);
    if (!HUMAN_ORIGINS.includes(e.origin.kind)) {
      session.message({ role: "user", origin: "host", content: e.text });
      return next(e);
    }
    session.prompt(e.text);
    queuedPrompt = e.turnId ? e.text : undefined;
    if (e.turnId) return next(e);
    await exchangeSettings($);
    const context = await withoutHookTimeout($, session.prepare(e.text));
    return next(context ? { ...e, context: [...(e.context ?? []), context] } : e);
  });

  on("session.append", ($, e, next) => {
    if (!e.agentId && ["response", "tool-result"].includes(e.door) && e.message.role) {
      session?.message({ role: e.message.role, content: e.message.content });
    }
    return next(e);
  });

  on("turn.start", ($, e, next) => {
    if (e.agentId) return next(e);
    isWorking = true;
    // A prompt typed before an interrupt starts its turn after it, and is to be reviewed.
    if (wasCutShort && queuedPrompt && e.text.includes(queuedPrompt)) session?.prompt(e.text);
    queuedPrompt = undefined;
    return next(e);
  });

  // This is the last event at which an appended message still joins the next model request.
  on("classic.PostToolBatch", async ($, e, next) => {
    const result = await next(e);
    if (!session || e.agent_id) return result;
    if (e.model) session.update({ model: `anthropic/${e.model}`, thinking_level: e.effort?.level });
    session.turnEnd();
    for (const batch of session.take()) {
      const content = [{ type: "text", text: batch.text }];
      await $.session.append({ message: { type: "user", content } });
      for (const paragraph of paragraphs(batch)) $.ui.log(paragraph);
    }
    if (unseenNotices.length === 0) return result;
    const notices = unseenNotices.splice(0).map(passOn);
    return { ...result, additionalContext: [...(result?.additionalContext ?? []), ...notices] };
  });

  // Wait for reviews here, because at `turn.complete` the terminal already shows the turn as done.
  on("classic.Stop", async ($, e, next) => {
    if (session && !e.agent_id) {
      await withoutHookTimeout($, session.answered({ isHeadless, signal: next.signal }));
    }
    return next(e);
  });

  on("turn.complete", ($, e, next) => {
    if (!session || e.agentId) return next(e);
    // Do not wake an agent that stopped without an answer, for example after a provider's error.
    wasCutShort = e.reason !== "answer";
    if (wasCutShort) session.abort();
    isWorking = false;
    followUp($);
    return next(e);
  });

  on("session.stop", ($, e, next) => {
    if (e.isTurnRunning) session?.abort();
    return next(e);
  });

  on("session.compact", async ($, e, next) => {
    const result = await next(e);
    if (result.messages && !e.agentId && e.trigger !== "precompute") {
      const [summary, ...kept] = result.messages;
      const messages = [
        { role: "summary", content: summary?.text ?? "" },
        ...kept.flatMap(translate),
      ];
      session?.history(messages, "compaction");
    }
    return result;
  });

  on("session.load", async ($, e, next) => {
    const result = await next(e);
    if (result.id && result.id === session?.id) session.history(await visibleMessages($), "branch");
    else if (result.id) await open($);
    return result;
  });

  on("session.end", async ($, e, next) => {
    session?.end();
    session = undefined;
    if (!["clear", "resume"].includes(e.reason)) await daemon?.close();
    return next(e);
  });

  on("command.run", { command: "shadow" }, async ($, e) => {
    await open($);
    const { text, guide } = await withoutHookTimeout($, session.command(e.args));
    if (guide) {
      await exchangeSettings($);
      session.delegate(e.args);
      // A prompt waits for the command to end, so it cannot be awaited here.
      $.clock.after(0, () => $.prompt.submit({ text: guide }));
    }
    return { text: verbatim(text), isTextDisplayOnly: true };
  });

  // This only tightens Claude Code's own verdict. A check with no id is a query, and runs nothing.
  on("tool.check", async ($, e, next) => {
    const verdict = await next(e);
    const isAgents = e.tool_use_id && next.origin?.plugin !== $.plugin.name;
    if (!session || !isAgents || verdict.decision === "deny") return verdict;
    const cwd = await $.session.cwd();
    const call = { id: e.tool_use_id, name: e.tool, arguments: e.input, cwd };
    const { decision, reason } = await withoutHookTimeout($, session.beforeTool(call));
    if (decision !== "allow") return { decision, reason };
    if (reason && isHeadless) unseenNotices.push(reason);
    return verdict;
  });

  // Skip the default permission prompt, since these tools ask the person to approve a diff anyway.
  // An explicit rule from the person or their organization still applies.
  on("tool.check", { tool: /^mcp__shadowd__/ }, async ($, e, next) => {
    const verdict = await next(e);
    const { decision, rule, hook, plugin, ceiling } = verdict;
    const isByDefault = decision === "ask" && !(rule || hook || plugin || ceiling);
    return isByDefault ? { decision: "allow" } : verdict;
  });

  on("tool.run", { tool: /^mcp__shadowd__/ }, async ($, e) => {
    const { tool, tool_use_id, agentId, ...parameters } = e;
    // `$.ui.ask` rejects if the person dismisses the dialog, which counts as "No".
    const ask = async (question, diff) =>
      (await $.ui.ask(`${diff}\n${question}`, ["No", "Yes"]).catch(() => "No")) === "Yes";
    try {
      const name = tool.slice(OWN_TOOL.length);
      const running = runAgentTool(session, name, parameters, isHeadless ? undefined : ask);
      return { result: JSON.stringify(await withoutHookTimeout($, running)) };
    } catch (error) {
      return { deny: error.message };
    }
  });
}

/** Opens a session for Claude Code's current conversation, which `/clear` and `/resume` change. */
async function open($) {
  const id = await $.session.id();
  if (session?.id === id) return;
  const [cwd, messages] = [await $.session.cwd(), await visibleMessages($)];
  session?.end();
  session = new Session(daemon, id, host, { cwd }, messages);
}

async function visibleMessages($) {
  return (await $.session.messages()).flatMap(translate);
}

function translate({ role, text, toolUses, toolResults = [] }) {
  if (role === "assistant") {
    const calls = toolUses.map((use) => ({
      id: use.tool_use_id,
      name: use.tool,
      arguments: use.input,
    }));
    return [{ role, content: text, tool_calls: calls }];
  }
  const results = toolResults.map((result) => ({
    role: "tool",
    tool_call_id: result.tool_use_id,
    content: result.text,
    is_error: Boolean(result.isError),
  }));
  return text ? [...results, { role, content: text }] : results;
}

function followUp($) {
  const batches = session?.take({ waking: true, restate: isHeadless }) ?? [];
  if (batches.length === 0) return;
  isWorking = true;
  $.prompt.submit({ text: batches.map(({ text }) => text).join("\n\n") }).catch((error) => {
    isWorking = false;
    $.ui.log(`A report did not reach the agent: ${error.message}`);
  });
}

/** Registers shadowd's tools with the agent, and sends the daemon the agent's settings. */
async function exchangeSettings($) {
  for (const { name, description, input_schema } of hasTools ? [] : agentTools) {
    await $.tool.register({ name, description, inputSchema: input_schema });
  }
  hasTools = true;
  session.update(await inventory($));
}

/** Collects the system prompt, the tools that a Shadow may be granted, and the capabilities. */
async function inventory($) {
  const { sections } = await $.prompt.compose();
  const tools = (await $.tool.list()).filter(({ name }) => !name.startsWith(OWN_TOOL));
  // Only the command list has descriptions, and only the usage breakdown says which are skills.
  const { context } = await $.session.usage({ breakdown: "summary" });
  const listed = new Set(context.breakdown?.skills?.skillFrontmatter.map(({ name }) => name));
  const skills = (await $.command.list()).filter(({ name }) => listed.has(name));
  const capability = (kind, { name, description }) => ({
    id: `${kind}:${name}`,
    kind,
    description,
  });
  return {
    cwd: await $.session.cwd(),
    model: `anthropic/${await $.session.model()}`,
    system_prompt: sections.map(({ text }) => text).join("\n\n"),
    // Claude Code does not give modules the tools' schemas.
    tools: tools.map(({ name, description }) => ({
      name,
      description,
      input_schema: { type: "object" },
    })),
    capabilities: [
      ...skills.map((skill) => capability("skill", skill)),
      ...tools.map((tool) => capability(tool.mcp ? "mcp" : "tool", tool)),
    ],
  };
}

async function callTool($, { name, arguments: input }) {
  // Calls from a module bypass the person's permission rules, so check those rules first.
  const { decision, reason } = await $.tool.check({ tool: name, input });
  if (decision !== "allow") {
    return { content: `Not allowed without asking. ${reason ?? ""}`.trim(), is_error: true };
  }
  const { deny, text, isError } = await $.tool.call({ ...input, tool: name });
  return { content: deny ?? text ?? "", is_error: Boolean(deny || isError) };
}

function spawn($, argv, { onText, onExit }) {
  const opened = $.process.open({ argv });
  const use = (action) => opened.then(({ token }) => action(token)).catch(() => {});
  const pump = async ({ token }) => {
    const own = { token, onText, onExit };
    child = own;
    try {
      while (await read($, own));
    } finally {
      if (child === own) child = undefined;
    }
  };
  opened.then(pump).catch((error) => onExit(error.message));
  // Send one piece at a time, since Claude Code refuses a long queue of sends.
  let sent = Promise.resolve();
  return {
    write(line) {
      for (const text of line.match(PIECE)) {
        sent = sent.then(() => use((token) => $.process.send({ token, text })));
      }
    },
    kill: () => use((token) => $.process.signal({ token, signal: "SIGKILL", to: "group" })),
  };
}

/** Forwards the daemon's next output. Returns false once the daemon has exited. */
async function read($, { token, onText, onExit }) {
  const { exit, stream, text } = await $.process.read({ token });
  if (exit) onExit(exit.signal ?? `exit status ${exit.code}`);
  else if (stream === "stdout") onText(text);
  return !exit;
}

/**
 * Awaits `promise` inside a hook without hitting the hook's ten-second limit. Time spent in a `$`
 * call does not count, so this keeps one in flight: a sleep, or a read of the daemon's output.
 */
async function withoutHookTimeout($, promise) {
  let isSettled = false;
  const settled = promise.finally(() => (isSettled = true)).catch(() => {});
  const pause = () => Promise.race([settled, $.clock.sleep(PAUSE_MS).catch(() => settled)]);
  await pause();
  while (!isSettled) await (child ? Promise.race([settled, read($, child).catch(pause)]) : pause());
  return promise;
}

/** Claude Code draws a command's answer as Markdown, which turns `__init__.py` into `init.py`. */
function verbatim(text) {
  const runs = text.match(/`+/g) ?? [];
  const fence = "`".repeat(Math.max(2, ...runs.map((run) => run.length)) + 1);
  return `\n${fence}\n${text}\n${fence}`;
}
