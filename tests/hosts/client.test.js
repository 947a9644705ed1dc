// Orderings that a real host cannot be made to show on demand. The test plays the daemon and the clock.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as settle } from "node:timers/promises";

import { Daemon } from "./shared/daemon.js";
import { node } from "./shared/node.js";
import { paragraphs, Session } from "./shared/session.js";
import { runAgentTool } from "./shared/tools.js";

function connect(callModel, { isStarting = false } = {}) {
  const [children, told, timers] = [[], [], new Set()];
  const daemon = new Daemon({
    name: "test",
    tell: (text) => told.push(text),
    spawn(_argv, listener) {
      const child = { ...listener, heard: [], isKilled: false };
      children.push(child);
      return {
        write: (line) => child.heard.push(JSON.parse(line)),
        kill: () => (child.isKilled = true),
      };
    },
    after(ms, action) {
      const timer = { ms, action };
      timers.add(timer);
      return () => timers.delete(timer);
    },
  });
  const session = new Session(daemon, "s", { indicate() {}, batchArrived() {}, callModel }, {}, []);
  const say = (message) =>
    children.at(-1).onText(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const heard = (method) => children.at(-1).heard.filter((message) => message.method === method);
  const promptId = () => heard("message").findLast(({ params }) => params.id)?.params.id;
  const report = (fields) => {
    const text = '<shadow-report id="b">\nLook.\n</shadow-report>';
    const batch = {
      session_id: "s",
      id: "b",
      prompt_id: promptId(),
      delivery: "steer",
      wake: true,
      text,
    };
    say({ method: "shadow-report", params: { ...batch, ...fields } });
  };
  const acks = () => heard("report_ack").map(({ params }) => params.outcome);
  const second = () => {
    for (const timer of [...timers])
      if ((timer.ms -= 1000) <= 0 && timers.delete(timer)) timer.action();
  };
  session.prompt("Fix it.");
  if (!isStarting) say({ id: heard("initialize")[0].id, result: {} });
  return { session, children, told, say, heard, promptId, report, acks, second };
}

test("a batch that crossed a newer prompt in the pipe is dropped", () => {
  const { session, promptId, report, acks } = connect();
  const stale = promptId();
  session.prompt("Never mind.");
  report({ prompt_id: stale });

  assert.deepEqual(session.take(), []);
  assert.deepEqual(acks(), ["dropped"]);
});

test("a batch that crossed an interrupt is dropped, and a manual run's later one is not", async () => {
  const { session, say, heard, report, acks } = connect();
  session.abort();
  report();
  say({ id: heard("abort")[0].id, result: {} });
  await settle();
  report();

  assert.equal(session.take().length, 1);
  assert.deepEqual(acks(), ["dropped", "injected"]);
});

test("a steer that may not wake the agent is dropped once the agent has answered", () => {
  const { session, report, acks } = connect();
  report({ wake: false });

  assert.deepEqual(session.take({ waking: true }), []);
  assert.deepEqual(acks(), ["dropped"]);
});

test("a message is read whole across reads, and stray output is passed over", () => {
  const { children, told } = connect();
  const params = { kind: "diagnostic", level: "error", message: "bad \u001b[2J file" };
  const line = `${JSON.stringify({ jsonrpc: "2.0", method: "shadow-event", params })}\r\n`;
  for (const character of `hello\nnull\n${line}${line}`) children[0].onText(character);

  assert.deepEqual(told, ["shadowd: bad \\u001b[2J file"]);
});

test("a slow daemon that answers pings is waited for, and a silent one is killed", async () => {
  const { session, children, told, say, heard, second } = connect();
  const waiting = session.answered({ isHeadless: true });
  for (let elapsed = 0, answered = 0; elapsed < 600; elapsed++) {
    second();
    for (const { id } of heard("get_config").slice(answered))
      say({ id, result: { n: ++answered } });
  }
  assert.equal(children[0].isKilled, false);

  for (let elapsed = 0; elapsed < 15; elapsed++) second();
  await waiting;
  assert.equal(children[0].isKilled, true);
  assert.equal(told.length, 1);
});

test("a frozen daemon keeps a prompt waiting for three seconds", async () => {
  const { session, second } = connect();
  const preparing = session.prepare("Fix it.");
  for (let elapsed = 0; elapsed < 3; elapsed++) second();

  assert.equal(await preparing, undefined);
});

test("a daemon that never starts keeps a prompt waiting for fifteen seconds", async () => {
  const { session, second } = connect(undefined, { isStarting: true });
  let isOver = false;
  session.prepare("Fix it.").then(() => (isOver = true));
  for (let elapsed = 0; elapsed < 14; elapsed++) second();
  await settle();
  assert.equal(isOver, false);

  second();
  await settle();
  assert.equal(isOver, true);
});

test("a daemon that keeps crashing is left alone until the next prompt, with one notice", () => {
  const { session, children, told, say } = connect();
  for (let turn = 0; turn < 10; turn++) {
    say({ id: 1, result: {} });
    children.at(-1).onExit("SIGSEGV");
    session.message({ role: "assistant", content: `Step ${turn}` });
  }
  const starts = children.length;
  session.prompt("Go on.");

  assert.deepEqual([starts, children.length, told.length], [4, 5, 1]);
  const { messages } = children.at(-1).heard.find(({ method }) => method === "history").params;
  assert.equal(messages.length, 11);
});

test("a withdrawn model call is aborted and gets no answer", async () => {
  const callModel = (_params, signal) => new Promise((resolve) => (signal.onabort = resolve));
  const { children, say } = connect(callModel);
  say({ id: "m", method: "shadow-model-call", params: { session_id: "s" } });
  say({ method: "shadow-cancel", params: { id: "m" } });
  await settle();

  assert.ok(!children[0].heard.some(({ id }) => id === "m"));
});

test("a report cannot move the person's cursor", () => {
  assert.deepEqual(paragraphs({ reports: [{ name: "A", content: "\u001b[H" }] }), [
    "🐙 A: \\u001b[H",
  ]);
});

test("a long diff is shown whole, a page at a time, before it can be approved", async () => {
  const diff = `${"+line 🐙\n\n".repeat(50)}+${"🐙".repeat(9000)}\n+end`;
  const create = { action: "create_shadow" };
  const [pages, approvals] = [[], []];
  const request = async (method, { approve }) => {
    if (method !== "confirm_change") return { change_id: "c", path: "a.md", diff };
    approvals.push(approve);
    return { applied: approve };
  };
  await runAgentTool({ request }, "manage_shadows", create, async (_, page) => pages.push(page));
  const stopsReading = async (question) => question.startsWith("Part 1 ");
  await assert.rejects(
    runAgentTool({ request }, "manage_shadows", create, stopsReading),
    /did not approve/,
  );

  assert.equal(pages.join(""), diff);
  assert.ok(pages.every((page) => page.isWellFormed() && [...page].length <= 1616));
  assert.deepEqual(approvals, [true, false]);
});

test("a spawn that Node refuses outright is an exit like any other", async () => {
  const cause = await new Promise((onExit) => {
    node.spawn([`${process.execPath}/python`], { onExit }).write("lost");
  });
  assert.match(cause, /ENOTDIR/);
});

test("a new daemon gets a bounded history, which keeps the prompts and the newest work", () => {
  const { session, children, heard } = connect();
  for (let number = 0; number < 300; number++)
    session.message({ role: "tool", tool_call_id: `c${number}`, content: "x".repeat(30_000) });
  session.message({ role: "user", content: [{ type: "image", data: "x".repeat(5_000_000) }] });
  children[0].onExit("SIGKILL");
  session.prompt("Go on.");

  const { messages } = heard("history")[0].params;
  assert.ok(JSON.stringify(messages).length < 4_100_000);
  assert.deepEqual([messages[0].role, messages[1].content], ["summary", "Fix it."]);
  assert.equal(messages.at(-2).tool_call_id, "c299");
});

const CALL = { id: "c", name: "bash", arguments: { command: "git push" } };

test("a call waits for as long as the daemon says that it is still deciding", async () => {
  const { session, say, heard, second, told } = connect();
  const answer = session.beforeTool(CALL);
  const params = { session_id: "s", kind: "still_deciding", indicator: "🐙", text: "A review." };
  for (let passed = 0; passed < 70; passed += 1) {
    second();
    say({ method: "shadow-event", params });
  }
  say({ id: heard("before_tool")[0].id, result: { decision: "deny", reason: "A finding." } });

  assert.equal((await answer).decision, "deny");
  assert.deepEqual(told, []);
});

test("a call runs after four seconds of silence, and none waits twice for a failing start", async () => {
  const { session, children, second, told } = connect();
  const first = session.beforeTool(CALL);
  for (let passed = 0; passed < 4; passed += 1) second();
  assert.equal((await first).decision, "allow");
  assert.ok(children[0].isKilled);

  const next = session.beforeTool(CALL);
  for (let passed = 0; passed < 19; passed += 1) second();
  await next;
  session.prompt("Go on.");
  assert.equal((await session.beforeTool(CALL)).decision, "allow");
  assert.equal(told.length, 1);
});

test("the agent's tool reaches no method but those of management", async () => {
  const request = () => assert.fail("It reached the daemon.");
  for (const action of ["confirm_change", "command", undefined]) {
    await assert.rejects(runAgentTool({ request }, "manage_shadows", { action }), /must be one of/);
  }
});
