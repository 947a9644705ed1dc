// The JSON-RPC connection to one `shadowd serve` process.
//
// A failure must not stall or break the host, so a request to a failed daemon resolves to
// undefined. Requests have no deadline, because the daemon's config decides how long they take.
// Instead, a silent daemon is pinged while a request is open, and killed if it stays silent.
// Silence is counted in timer ticks, so that a laptop's sleep does not count.

import installed from "./installed.js";

const { limits, wording } = installed;
const TICK_MS = 1000;
const PING_AT_TICK = 2;

/** An error response from the daemon. Its message can be shown to the person. */
export class Refusal extends Error {}

export class Link {
  #platform;
  #listener;
  #child;
  #exited;
  #partial = "";
  #lastId = 0;
  #waiting = new Map();
  #serving = new Map();
  #silentTicks = 0;
  #cancelTick;
  #open = true;
  hasAnswered = false;

  /**
   * @param platform `spawn(argv, {onText, onExit})` gives `{write, kill}`; `after(ms, action)`
   *   gives a function that cancels it.
   * @param listener `notified(method, params)`, `asked(method, params, signal)`, `lost(cause)`.
   */
  constructor(argv, platform, listener) {
    this.#platform = platform;
    this.#listener = listener;
    this.#exited = new Promise((resolve) => {
      this.#child = platform.spawn(argv, {
        onText: (text) => this.#read(text),
        onExit: (cause) => {
          this.#lose(cause);
          resolve();
        },
      });
    });
  }

  notify(method, params) {
    this.#write({ method, params });
  }

  /** @param silence the seconds of silence after which this request gives the daemon up */
  request(method, params, silence = limits.silence_seconds) {
    if (!this.#open) return Promise.resolve(undefined);
    const id = ++this.#lastId;
    return new Promise((resolve, reject) => {
      this.#waiting.set(id, { resolve, reject, silence });
      this.#write({ id, method, params });
      this.#watch();
    });
  }

  async close() {
    this.notify("shutdown");
    this.#release();
    await within(this.#platform, limits.exit_seconds * 1000, this.#exited);
    this.#child.kill();
  }

  #write(message) {
    if (this.#open) this.#child.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }

  #read(text) {
    const lines = (this.#partial + text).split("\n");
    this.#partial = lines.pop();
    this.#silentTicks = 0;
    for (const message of lines.map(parse)) {
      try {
        if (message?.jsonrpc && this.#open) this.#receive(message);
      } catch {
        // A host's UI call may throw at any time, and an uncaught error would end the host.
      }
    }
  }

  #receive({ id, method, params, result, error }) {
    this.hasAnswered = true;
    if (method === "shadow-cancel") this.#serving.get(params.id)?.abort();
    else if (method && id === undefined) this.#listener.notified(method, params);
    else if (method) this.#serve(id, method, params);
    else if (this.#waiting.has(id)) {
      const { resolve, reject } = this.#waiting.get(id);
      this.#waiting.delete(id);
      if (error) reject(refusal(error));
      else resolve(result ?? {});
    }
  }

  async #serve(id, method, params) {
    const withdrawal = new AbortController();
    this.#serving.set(id, withdrawal);
    let answer;
    try {
      answer = { result: await this.#listener.asked(method, params, withdrawal.signal) };
    } catch (error) {
      answer = { error: { code: -32004, message: String(error?.message ?? error) } };
    }
    this.#serving.delete(id);
    if (!withdrawal.signal.aborted) this.#write({ id, ...answer });
  }

  #watch() {
    this.#cancelTick ??= this.#platform.after(TICK_MS, () => {
      this.#cancelTick = undefined;
      if (this.#waiting.size === 0) return;
      this.#silentTicks += 1;
      const silence = Math.min(...[...this.#waiting.values()].map((request) => request.silence));
      const allowed = silence + (this.hasAnswered ? 0 : limits.start_seconds);
      if (this.#silentTicks >= allowed) return this.#lose(wording.frozen);
      if (this.#silentTicks === PING_AT_TICK) this.#write({ id: "ping", method: "get_config" });
      this.#watch();
    });
  }

  #lose(cause) {
    if (!this.#open) return;
    this.#release();
    this.#child.kill();
    this.#listener.lost(cause);
  }

  #release() {
    this.#open = false;
    this.#cancelTick?.();
    for (const { resolve } of this.#waiting.values()) resolve(undefined);
    for (const withdrawal of this.#serving.values()) withdrawal.abort();
    this.#waiting.clear();
  }
}

/** Resolves to the result of `promise`, or to undefined after `ms`. */
export function within(platform, ms, promise) {
  return new Promise((resolve, reject) => {
    const cancel = platform.after(ms, resolve);
    promise.then(resolve, reject).finally(cancel);
  });
}

// Lines that are not JSON are ignored, since a Python start-up hook may print to stdout.
function parse(line) {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}

function refusal({ message, data }) {
  const details = Array.isArray(data)
    ? data.map(({ field, problem }) => `${field}: ${problem}`)
    : [];
  return new Refusal([message, ...details].join("\n"));
}
