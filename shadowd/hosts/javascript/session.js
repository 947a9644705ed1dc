// Sends one conversation to the daemon, and receives its batches of reports.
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
  #indicator;
  #whyCallWaits = "";

  /**
   * @param host the adapter's callbacks. `batchArrived()` is required, and these are optional:
   * `indicate(text)` sets the status line, and `conclude(text)` shows a review's outcome.
   * `note(text)` shows text to the person only, and `alert(text)` tells them of a stopped call.
   * `waiting(text)` says why a call waits, in a host that has no status line.
   * `callModel(params, signal)` and `callTool(params)` serve the daemon's requests.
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

  /** Sends only the settings that changed, since the system prompt is large and rarely changes. */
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

  /** Returns the context to add before the agent's first model request, if there is any. */
  async prepare(prompt) {
    if (this.#isPrepared) return undefined;
    this.#isPrepared = true;
    // `prepare` can take a long time, so first check quickly that the daemon is alive.
    if (!(await this.promptly("get_config"))) return undefined;
    return (await this.#quietly("prepare", { prompt }))?.context || undefined;
  }

  skipPreparation() {
    this.#isPrepared = true;
  }

  message(message) {
    // Send before recording. Sending may start a new daemon, which is given the journal first and
    // would otherwise get this message twice.
    this.notify("message", message);
    this.#journal.add(message);
  }

  history(messages, reason) {
    if (reason !== "compaction") this.#discard();
    this.notify("history", { messages, reason });
    this.#journal = new Journal(messages);
    if (reason !== "compaction") this.#promptId = undefined;
  }

  /**
   * Asks whether a call `{id, name, arguments, cwd}` may run, and resolves to `{decision, reason}`.
   * It never rejects, since some hosts would take that for a refusal.
   * @param signal the person's interrupt, which ends the wait
   */
  async beforeTool(call, signal) {
    const interrupt = () => this.abort();
    signal?.addEventListener("abort", interrupt, { once: true });
    try {
      const answer = await this.#daemon.beforeTool({ ...call, session_id: this.id });
      this.#showWait("");
      if (answer) return answer;
    } catch {
      // The call runs, as it does when the daemon is out of reach.
    } finally {
      signal?.removeEventListener("abort", interrupt);
    }
    return { decision: "allow", reason: "" };
  }

  turnEnd(outcome = "ok") {
    this.#quietly("turn_end", { outcome, final: false });
  }

  /**
   * Reports the agent's final answer. Waits for all reviews in a headless run, and otherwise for as
   * long as the daemon asks. The person's interrupt, `signal`, ends the wait.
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
   * Returns the held batches, which the caller must now give to the agent.
   * @param waking true if that would restart an agent that has already answered
   * @param restate true if the host will print only the agent's next answer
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
    this.skipPreparation();
  }

  /** Runs `/shadow TEXT`. Returns `text` for the person, and perhaps a `guide` for the agent. */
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

  // The methods below are called by the Daemon.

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
    // These batches were never confirmed, so the next daemon moves them to the inbox.
    this.#held = [];
    this.#line = this.#whyCallWaits = "";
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
    if (kind === "call_decided") this.#host.alert?.(phrase("line", { text }));
    if (kind === "still_deciding" && text) this.#showWait(text);
  }

  #showWait(text) {
    if (text === this.#whyCallWaits) return;
    this.#whyCallWaits = text;
    this.#indicate(this.#indicator);
    if (text) this.#host.waiting?.(phrase("line", { text }));
  }

  #indicate(indicator, line = this.#line) {
    this.#indicator = indicator;
    this.#line = line;
    const text = this.#whyCallWaits || line;
    const gap = indicator.includes(" ") ? " · " : " ";
    this.#host.indicate?.(text ? plain(`${indicator}${gap}${text}`) : indicator);
  }

  #quietly(method, params) {
    return this.request(method, params).catch(() => undefined);
  }
}

/** Formats a batch for the person, with one paragraph for each report. */
export function paragraphs(batch) {
  return batch.reports.map((report) => phrase("report", report));
}

/** Asks the agent to repeat a notice, for a host that does not show it or does not keep it. */
export function passOn(notice) {
  return `${installed.prompts.pass_on}\n${notice}`;
}

function howToAnswer(report) {
  return phrase("how_to_answer", { ...report, command: "/shadow" });
}

/**
 * Asks for the whole answer again. The request goes inside the report's tags, so that a resumed
 * session does not take it for the person's words.
 */
function askToRestate(batch) {
  const end = batch.text.lastIndexOf(ENVELOPE_END);
  const text = `${batch.text.slice(0, end)}\n${installed.prompts.restate}\n${ENVELOPE_END}`;
  return { ...batch, text };
}
