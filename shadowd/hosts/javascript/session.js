// One conversation of the host, as the daemon is told of it.
//
// A batch is held here until the last moment before the agent's next model request. Text handed
// to a host cannot be taken back, and a new prompt or an interrupt must still discard it.

import { phrase, plain } from "./daemon.js";
import installed from "./installed.js";
import { Journal } from "./journal.js";

const ENVELOPE_END = "</shadow-report>";
const OUTCOMES = ["reviewed", "partly_reviewed", "not_reviewed"];

export class Session {
  #daemon;
  #host;
  #setting = {};
  #journal = new Journal();
  #promptId;
  #isPrepared = true;
  #held = [];
  #unansweredAborts = 0;
  #isPaused = false;
  #muted = [];
  #line = "";

  /**
   * @param host `indicate(text)` for its status line, or else `conclude(text)` for a review's
   *   outcome; `note(text)` for the person alone; `batchArrived()`; and if it serves them
   *   `callModel(params, signal)` and `callTool(params)`.
   */
  constructor(daemon, id, host, setting, messages) {
    this.id = id;
    this.#daemon = daemon;
    this.#host = host;
    this.#setting = setting;
    this.notify("session_start", setting);
    daemon.sessions.set(id, this);
    if (messages.length > 0) this.history(messages, "resume");
    this.#refresh();
  }

  notify(method, params) {
    this.#daemon.notify(method, { ...params, session_id: this.id });
  }

  request(method, params) {
    return this.#daemon.request(method, { ...params, session_id: this.id });
  }

  promptly(method, params) {
    return this.#daemon.promptly(method, { ...params, session_id: this.id });
  }

  /** Sends only what changed: a system prompt is large, and mostly the same. */
  update(setting) {
    const changes = Object.entries(setting).filter(
      ([key, value]) => JSON.stringify(value) !== JSON.stringify(this.#setting[key]),
    );
    if (changes.length === 0) return;
    this.notify("session_update", Object.fromEntries(changes));
    this.#setting = { ...this.#setting, ...setting };
  }

  prompt(text) {
    this.#daemon.allowRestarts();
    this.#discard();
    const id = crypto.randomUUID();
    this.message({ role: "user", origin: "user", content: text, id });
    this.#promptId = id;
    this.#isPrepared = false;
  }

  /** What to put in front of the agent before its first request, if anything. */
  async prepare(prompt) {
    if (this.#isPrepared) return undefined;
    this.#isPrepared = true;
    // `prepare` may rightly take long, so it is not waited for unless the daemon is alive.
    if (!(await this.promptly("get_config"))) return undefined;
    return (await this.#quietly("prepare", { prompt }))?.context || undefined;
  }

  message(message) {
    // In this order, because sending may start a daemon, which is first given the journal.
    this.notify("message", message);
    this.#journal.add(message);
  }

  history(messages, reason) {
    if (reason !== "compaction") this.#discard();
    this.notify("history", { messages, reason });
    this.#journal = new Journal(messages);
    if (reason !== "compaction") this.#promptId = undefined;
  }

  turnEnd(outcome = "ok") {
    this.#quietly("turn_end", { outcome, final: false });
  }

  /**
   * The agent has answered. Waits for the reviews when headless, and otherwise for a gate.
   * @param signal the person's interrupt, which ends the wait
   */
  answered({ isHeadless, signal }) {
    return new Promise((resolve) => {
      signal?.addEventListener("abort", resolve, { once: true });
      this.#awaitReviews(isHeadless).then(() => {
        signal?.removeEventListener("abort", resolve);
        resolve();
      });
    });
  }

  async abort() {
    this.#discard();
    this.#unansweredAborts += 1;
    await this.#quietly("abort");
    this.#unansweredAborts -= 1;
  }

  /**
   * The held batches, which the caller must now inject.
   * @param waking whether that would restart an agent that has answered
   * @param restate whether the next answer will be printed in place of the last
   */
  take({ waking = false, restate = false } = {}) {
    const batches = [];
    for (const batch of this.#held.splice(0)) {
      if (waking && !batch.wake && batch.delivery === "steer") this.#ack(batch, "dropped");
      else batches.push(restate ? askToRestate(batch) : batch);
    }
    for (const batch of batches) {
      this.#ack(batch, "injected");
      this.message({ role: "user", origin: "shadow", content: batch.text });
    }
    const reports = batches.flatMap((batch) => batch.reports ?? []);
    if (reports.length > 0) this.#host.note?.(reports.map(howToAnswer).join("\n"));
    return batches;
  }

  /** A free-form `/shadow` request goes to the agent, and is a prompt like any other. */
  delegate(text) {
    this.prompt(`/shadow ${text}`);
    this.#isPrepared = true;
  }

  /** `/shadow TEXT`: gives `text` for the person, and perhaps a `guide` for the agent. */
  async command(text) {
    this.#daemon.allowRestarts();
    const answer = await this.request("command", { text }).catch((error) => ({
      text: error.message,
    }));
    if (!answer) return { text: "shadowd is not running. Run `shadowd doctor`." };
    this.#refresh();
    if (answer.batch) this.#hold(answer.batch);
    return { ...answer, text: plain(answer.text ?? "") };
  }

  end() {
    this.#discard();
    this.notify("session_end");
    this.#daemon.sessions.delete(this.id);
  }

  // The rest is called by the Daemon.

  notified(method, params) {
    if (method === "shadow-event") this.#hear(params);
    if (method !== "shadow-report") return;
    const isStale = (params.prompt_id ?? undefined) !== this.#promptId;
    if (isStale || this.#unansweredAborts > 0) this.#ack(params, "dropped");
    else this.#hold(params);
  }

  asked(method, params, signal) {
    if (method === "shadow-model-call") return this.#host.callModel(params, signal);
    if (method === "shadow-tool-call") return this.#host.callTool(params);
    throw new Error(`This adapter does not know ${method}.`);
  }

  lost() {
    // The next daemon finds these unconfirmed and puts them in the inbox.
    this.#held = [];
    this.#line = "";
    this.#host.indicate?.(undefined);
  }

  restore() {
    this.notify("session_start", this.#setting);
    const { messages } = this.#journal;
    this.notify("history", { messages, reason: "resume" });
    if (this.#isPaused) this.notify("pause");
    for (const id of this.#muted) this.notify("command", { text: `mute ${id}` });
    this.#promptId = messages.findLast((message) => message.origin === "user")?.id;
    this.#refresh();
  }

  async #awaitReviews(isHeadless) {
    const turn = this.#quietly("turn_end", { final: true });
    if (isHeadless) await this.#quietly("drain");
    else if (await this.promptly("get_config")) {
      const seconds = (await turn)?.hold_seconds;
      if (seconds) await this.#quietly("drain", { timeout_seconds: seconds });
    }
  }

  #hold(batch) {
    this.#held.push(batch);
    this.#host.batchArrived();
  }

  #discard() {
    for (const batch of this.#held.splice(0)) this.#ack(batch, "dropped");
  }

  #ack({ id }, outcome) {
    this.#quietly("report_ack", { id, outcome });
  }

  async #refresh() {
    const status = await this.#quietly("status");
    if (!status || !this.#daemon.sessions.has(this.id)) return;
    this.#isPaused = status.paused;
    this.#muted = status.muted ?? [];
    this.#indicate(status.indicator, status.status_line?.text);
  }

  #hear({ kind, indicator, state, text }) {
    const isLine = kind === "status_line";
    this.#indicate(indicator, isLine ? text : undefined);
    if (isLine && OUTCOMES.includes(state)) this.#host.conclude?.(phrase("line", { text }));
  }

  #indicate(indicator, line = this.#line) {
    this.#line = line;
    const gap = indicator.includes(" ") ? " · " : " ";
    this.#host.indicate?.(line ? plain(`${indicator}${gap}${line}`) : indicator);
  }

  #quietly(method, params) {
    return this.request(method, params).catch(() => undefined);
  }
}

/** A batch as the person reads it: one paragraph for each report. */
export function paragraphs(batch) {
  return batch.reports.map((report) => phrase("report", report));
}

function howToAnswer(report) {
  return phrase("how_to_answer", { ...report, command: "/shadow" });
}

/** Inside the envelope, so that the text is still known for a report in a resumed session. */
function askToRestate(batch) {
  const end = batch.text.lastIndexOf(ENVELOPE_END);
  const text = `${batch.text.slice(0, end)}\n${installed.prompts.restate}\n${ENVELOPE_END}`;
  return { ...batch, text };
}
