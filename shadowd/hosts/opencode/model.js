// Handles `shadow-model-call` with opencode's own connection, in a child session for each call.
//
// opencode attaches only its own tools to a request, so the daemon asks for a structured reply.

import installed from "./shared/installed.js";
import { textOf } from "./shared/replies.js";

// This built-in agent is hidden and has no tools. A custom agent would be unloaded while `opencode
// run` exits, when reviews may still be running.
const AGENT = "summary";
const STOPS = { length: "max_tokens", "content-filter": "refusal" };
const ONLY_THE_REPLY = [
  { permission: "*", pattern: "*", action: "deny" },
  { permission: "StructuredOutput", pattern: "*", action: "allow" },
];

export class Models {
  #client;
  /** The daemon's request, by the id of the child session that serves it. */
  #calls = new Map();
  /** The models that refused the forced tool call with which opencode gets a structured reply. */
  #unforceable = new Set();

  constructor(client) {
    this.#client = client;
  }

  serves(sessionID) {
    return this.#calls.has(sessionID);
  }

  /** In our child sessions, replaces opencode's whole system prompt with the Shadow's. */
  replaceSystem(sessionID, system) {
    const call = this.#calls.get(sessionID);
    if (call) system.splice(0, system.length, call.system);
  }

  /** Sets a stable cache key. opencode would use the session id, which is new for each call. */
  keepCacheKey(sessionID, options) {
    const call = this.#calls.get(sessionID);
    if (call && options.promptCacheKey) options.promptCacheKey = `shadowd-${call.cache_key}`;
  }

  /** Makes one model call. `current` is the main agent's `{providerID, modelID}`. */
  async call(params, current, signal) {
    try {
      return await this.#call(params, current, signal);
    } catch (error) {
      // `opencode run` aborts every session once its agent has answered, so retry once.
      if (signal.aborted || error.cause !== "MessageAbortedError") throw error;
      return this.#call(params, current, signal);
    }
  }

  async #call(params, current, signal) {
    const model = await this.#find(params.model, current);
    const { output_schema: schema, system } = params;
    if (!schema) return this.#ask(params, model, undefined, signal);
    if (!this.#unforceable.has(params.model)) {
      try {
        return await this.#ask(params, model, { type: "json_schema", schema }, signal);
      } catch (error) {
        if (!/tool.?choice/i.test(error.message)) throw error;
        this.#unforceable.add(params.model);
      }
    }
    const withSchema = [system, installed.prompts.reply_schema, JSON.stringify(schema)].join("\n\n");
    return this.#ask({ ...params, system: withSchema }, model, undefined, signal);
  }

  async #find(name, current) {
    if (current && (!name || name === `${current.providerID}/${current.modelID}`)) return current;
    const { providers } = result(await this.#client.config.providers());
    const [first, ...rest] = name.split("/");
    const found = [
      { providerID: current?.providerID, modelID: name },
      { providerID: first, modelID: rest.join("/") },
    ].find((each) => providers.find(({ id }) => id === each.providerID)?.models[each.modelID]);
    if (!found) throw new Error("opencode has no such model. `opencode models` lists them.");
    return found;
  }

  async #ask(params, { providerID, modelID }, format, signal) {
    const { session } = this.#client;
    const child = { parentID: params.session_id, title: "Shadow", permission: ONLY_THE_REPLY };
    const path = { id: result(await session.create({ body: child })).id };
    const abort = () => session.abort({ path }).catch(() => {});
    const send = async (blocks, options) => {
      signal.throwIfAborted();
      const parts = blocks.map(({ text }) => ({ type: "text", text }));
      const body = { agent: AGENT, model: { providerID, modelID }, parts, ...options };
      return result(await session.prompt({ path, body }));
    };
    this.#calls.set(path.id, params);
    signal.addEventListener("abort", abort);
    try {
      // opencode caches at message ends, so the part that Shadows share is sent separately.
      const { blocks } = params.messages[0];
      const shared = blocks.findIndex(({ cache }) => cache) + 1;
      if (shared) await send(blocks.slice(0, shared), { noReply: true });
      return translate(await send(blocks.slice(shared), { format }));
    } finally {
      signal.removeEventListener("abort", abort);
      await session.delete({ path }).catch(() => {});
      this.#calls.delete(path.id);
    }
  }
}

function translate({ info: { error, structured, finish, tokens, cost }, parts }) {
  // A StructuredOutputError only means that the model answered in plain text.
  if (error && error.name !== "StructuredOutputError") throw failure(error);
  const content = structured === undefined ? textOf(parts) : JSON.stringify(structured);
  return {
    message: { role: "assistant", content },
    stop_reason: STOPS[finish] ?? "end",
    usage: {
      input: tokens.input,
      output: tokens.output + tokens.reasoning,
      cache_read: tokens.cache.read,
      cache_write: tokens.cache.write,
      // opencode gives a model with no known price a cost of zero.
      cost_usd: cost || null,
    },
  };
}

function result({ data, error }) {
  if (!data) throw failure(error);
  return data;
}

function failure(error) {
  const message = error?.data?.message ?? error?.name ?? "opencode gave no answer";
  return new Error(message, { cause: error?.name });
}
