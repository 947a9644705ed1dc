// Starts the daemon on demand, restarts it after a failure, and warns the person once.

import installed from "./installed.js";
import { Link, within } from "./link.js";

const { limits, wording } = installed;
// How long a prompt may wait for a running daemon to show that it is alive.
const LIVE_MS = 3000;

export class Daemon {
  sessions = new Map();
  #host;
  #link;
  #startsLeft = limits.starts_per_prompt;
  #hasFailed = false;
  #failedToStart = false;
  #closed = false;
  #told = new Set();

  /**
   * @param host has `spawn` and `after` (see Link), `name`, `servesModels`, `structuredReplies`,
   * `canAsk`, and `tell(text, level)`, which shows a line to the person.
   */
  constructor(host) {
    this.#host = host;
  }

  notify(method, params) {
    this.#connect()?.notify(method, params);
  }

  /** Resolves to undefined if the daemon is out of reach. */
  async request(method, params) {
    return this.#connect()?.request(method, params);
  }

  /** Makes a quick request while the agent waits. Resolves to undefined on an error or time-out. */
  promptly(method, params) {
    const answer = this.request(method, params).catch(() => undefined);
    const isStarting = !this.#link?.hasAnswered && !this.#hasFailed;
    return within(this.#host, isStarting ? limits.start_seconds * 1000 : LIVE_MS, answer);
  }

  /** Sends `before_tool`. Resolves to undefined if the daemon is out of reach, or falls silent. */
  async beforeTool(call) {
    const link = this.#connect();
    if (!link || (this.#failedToStart && !link.hasAnswered)) return undefined;
    const params = { ...call, timeout_seconds: limits.call_seconds };
    const answer = link.request("before_tool", params, limits.call_silence_seconds).catch((error) => {
      this.tellOnce(`shadowd: A call ran unchecked. ${error.message}`, "warning");
    });
    return within(this.#host, limits.call_seconds * 1000, answer);
  }

  get hasAnswered() {
    return Boolean(this.#link?.hasAnswered);
  }

  allowRestarts() {
    this.#startsLeft = limits.starts_per_prompt;
  }

  tellOnce(text, level) {
    if (this.#told.has(text)) return;
    this.#told.add(text);
    this.#host.tell(plain(text), level);
  }

  async close() {
    this.#closed = true;
    await this.#link?.close();
  }

  #connect() {
    if (this.#link || this.#closed || this.#startsLeft === 0) return this.#link;
    this.#startsLeft -= 1;
    this.#link = new Link(installed.argv, this.#host, {
      notified: (method, params) => this.#notified(method, params),
      asked: (method, params, signal) =>
        this.sessions.get(params.session_id).asked(method, params, signal),
      lost: (cause) => this.#lost(cause),
    });
    const greeting = this.#link.request("initialize", {
      protocol_version: 1,
      client: { name: this.#host.name, version: installed.version },
      confirms_reports: true,
      can_ask: this.#host.canAsk,
      serves_models: this.#host.servesModels,
      structured_replies: this.#host.structuredReplies,
    });
    greeting.catch((error) => this.tellOnce(`shadowd: ${error.message}`, "error"));
    for (const session of this.sessions.values()) session.restore();
    return this.#link;
  }

  #notified(method, params) {
    if (params.kind === "diagnostic" && ["warning", "error"].includes(params.level)) {
      const { path, line, message, level } = params;
      const place = path && !message.includes(path) ? `${path}${line ? `:${line}` : ""}: ` : "";
      this.tellOnce(`shadowd: ${place}${message}`, level);
    }
    this.sessions.get(params.session_id)?.notified(method, params);
  }

  #lost(cause) {
    // A daemon that failed before its first answer would fail again, so wait for the next prompt.
    this.#failedToStart = !this.#link.hasAnswered;
    if (this.#failedToStart) this.#startsLeft = 0;
    this.#link = undefined;
    for (const session of this.sessions.values()) session.lost();
    if (this.#hasFailed) return;
    this.#hasFailed = true;
    this.tellOnce(`shadowd: ${phrase("stopped", { cause })}`, "warning");
  }
}

/** Fills in one of the messages in `bridges.toml`, for the person to read. */
export function phrase(name, values) {
  return plain(wording[name].replace(/\{(\w+)\}/g, (_, key) => values[key]));
}

/** Escapes the characters that could move the cursor, recolour or reorder a line. */
export function plain(text) {
  return text
    .replaceAll("\r\n", "\n")
    .replace(
      /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g,
      (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`,
    );
}
