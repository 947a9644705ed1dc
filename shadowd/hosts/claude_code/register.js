// The Claude Code module. It has no Node: all that is outside it is reached through `$`.

import { Daemon } from "./shared/daemon.js";
import { paragraphs, Session } from "./shared/session.js";
import { agentTools, runAgentTool } from "./shared/tools.js";
import { modelCaller } from "./model.js";

const OWN_TOOL = "mcp__shadowd__";
const PEOPLE = ["composer", "sdk", "bridge"];
// `$.process.send` takes 4 MiB, and a UTF-16 unit is at most 3 bytes.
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
let statusLine;
/** The running daemon's `token`, and where its output goes. */
let child;

export function register(on) {
  on("session.start", async ($, e, next) => {
    isHeadless = !e.isInteractive;
    daemon = new Daemon({
      name: "claude-code",
      servesModels: true,
      spawn: (argv, listener) => spawn($, argv, listener),
      after(ms, action) {
        const timer = $.clock.after(ms, action);
        return () => timer.cancel();
      },
      // Claude Code puts the plugin's name first.
      tell: (text) => $.ui.log(text.replace(/^shadowd: /, "")),
    });
    host = {
      indicate(text) {
        if (text === statusLine) return;
        statusLine = text;
        $.ui.invalidate("ui.render");
      },
      // From a timer, so that it stands below the report.
      note(text) {
        if (!isHeadless) $.clock.after(NOTE_MS, () => text.split("\n").forEach((l) => $.ui.log(l)));
      },
      // From a timer, since `/shadow send` brings one inside a command, where no prompt may start.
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

  // `$.ui.status` would draw it as a warning. This is a dim row below the person's own status line.
  on("ui.render", { component: "StatusLine" }, ($, e, next) => {
    const text = [e.props.text?.trimEnd(), statusLine].filter(Boolean).join("\n");
    return next(statusLine ? { ...e, props: { ...e.props, text } } : e);
  });

  on("prompt.submit", async ($, e, next) => {
    if (e.origin.kind === "plugin" && e.origin.name === $.plugin.name) return next(e);
    await open($);
    if (!PEOPLE.includes(e.origin.kind)) {
      session.message({ role: "user", origin: "host", content: e.text });
      return next(e);
    }
    session.prompt(e.text);
    queuedPrompt = e.turnId ? e.text : undefined;
    if (e.turnId) return next(e);
    await equip($);
    const context = await unhurried($, session.prepare(e.text));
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

  // The last point at which a note still joins the next request: at `turn.step` it is too late.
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
    return result;
  });

  // Waiting is done here because by `turn.complete` the terminal already shows the turn as done.
  on("classic.Stop", async ($, e, next) => {
    if (session && !e.agent_id) {
      await unhurried($, session.answered({ isHeadless, signal: next.signal }));
    }
    return next(e);
  });

  on("turn.complete", ($, e, next) => {
    if (!session || e.agentId) return next(e);
    // An agent that stopped without an answer, as on a provider's error, is not to be woken.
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
    if (result.id && result.id === session?.id) session.history(await visible($), "branch");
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
    const { text, guide } = await unhurried($, session.command(e.args));
    if (guide) {
      await equip($);
      session.delegate(e.args);
      // A prompt waits for the command to end, so it cannot be awaited here.
      $.clock.after(0, () => $.prompt.submit({ text: guide }));
    }
    return { text, isTextDisplayOnly: true };
  });

  // These tools write nothing until the person approves a diff, so asking first would be asking
  // twice. A rule of the person's, or of their organization, still decides.
  on("tool.check", { tool: /^mcp__shadowd__/ }, async ($, e, next) => {
    const verdict = await next(e);
    const { decision, rule, hook, plugin, ceiling } = verdict;
    const isByDefault = decision === "ask" && !(rule || hook || plugin || ceiling);
    return isByDefault ? { decision: "allow" } : verdict;
  });

  on("tool.run", { tool: /^mcp__shadowd__/ }, async ($, e) => {
    const { tool, tool_use_id, agentId, ...parameters } = e;
    // Dismissing the dialog rejects.
    const ask = async (question, diff) =>
      (await $.ui.ask(`${diff}\n${question}`, ["No", "Yes"]).catch(() => "No")) === "Yes";
    try {
      const name = tool.slice(OWN_TOOL.length);
      const running = runAgentTool(session, name, parameters, isHeadless ? undefined : ask);
      return { result: JSON.stringify(await unhurried($, running)) };
    } catch (error) {
      return { deny: error.message };
    }
  });
}

/** Follows the conversation that Claude Code now holds. `/clear` and `/resume` swap it. */
async function open($) {
  const id = await $.session.id();
  if (session?.id === id) return;
  const [cwd, messages] = [await $.session.cwd(), await visible($)];
  session?.end();
  session = new Session(daemon, id, host, { cwd }, messages);
}

async function visible($) {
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

/** Gives the agent shadowd's tools, and the daemon the agent's surroundings. */
async function equip($) {
  const tools = hasTools ? [] : await unhurried($, agentTools(session));
  for (const { name, description, input_schema } of tools) {
    await $.tool.register({ name, description, inputSchema: input_schema });
  }
  hasTools ||= tools.length > 0;
  session.update(await inventory($));
}

/** The system prompt, the tools that a Shadow may be granted, and the capabilities. */
async function inventory($) {
  const { sections } = await $.prompt.compose();
  const tools = (await $.tool.list()).filter(({ name }) => !name.startsWith(OWN_TOOL));
  // The commands have the descriptions, and the breakdown says which of them are skills.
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
    // Claude Code tells a module no tool's schema.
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
  // A module's own call is exempt from the person's rules, so they are consulted first.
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
  // One send at a time, since Claude Code refuses a long queue of them.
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

/** Passes on the daemon's next output. False once it has exited. */
async function read($, { token, onText, onExit }) {
  const { exit, stream, text } = await $.process.read({ token });
  if (exit) onExit(exit.signal ?? `exit status ${exit.code}`);
  else if (stream === "stdout") onText(text);
  return !exit;
}

/**
 * Awaits the daemon inside a hook. A hook has ten seconds, not counting those in which a `$` call
 * of its own is in flight, so one that waits long helps to read the daemon's output.
 */
async function unhurried($, promise) {
  let isSettled = false;
  const settled = promise.finally(() => (isSettled = true)).catch(() => {});
  const pause = () => Promise.race([settled, $.clock.sleep(PAUSE_MS).catch(() => settled)]);
  await pause();
  while (!isSettled) await (child ? Promise.race([settled, read($, child).catch(pause)]) : pause());
  return promise;
}
