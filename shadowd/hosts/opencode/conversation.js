// Sends one opencode session's events to the daemon, and gives the agent its reports.

import { Session } from "./shared/session.js";
import { headless } from "./headless.js";

export class Conversation {
  #client;
  /** The person's last message. Reports are sent with the same agent and model settings. */
  #asked;
  /** The assistant message being written, and which of its parts the daemon has been sent. */
  #turn;
  #isIdle = true;
  #hasAnswered = false;
  #isRewound = false;
  #systemPrompt;
  #howToAnswer;
  /** A promise that resolves when the wait for the last answer's reviews is over. */
  reviewed;

  static async open(daemon, client, models, { id, directory }, { toast, alert }) {
    const conversation = new Conversation();
    conversation.#client = client;
    const host = {
      conclude: (text) => toast(conversation.#withAnswers(text)),
      note(text) {
        conversation.#howToAnswer = text;
        toast(text);
      },
      alert,
      waiting: toast,
      batchArrived: () => conversation.#wakeIfIdle(),
      callModel: (params, signal) => models.call(params, conversation.#asked?.model, signal),
    };
    const messages = await visible(client, id);
    conversation.session = new Session(daemon, id, host, { cwd: directory }, messages);
    // Wait for the daemon to start, or its first snapshot could come after the first edit.
    await conversation.session.promptly("get_config");
    return conversation;
  }

  async prompted(message, parts) {
    if (this.#isRewound) this.session.history(await this.#visible(), "branch");
    this.#isRewound = false;
    this.#isIdle = false;
    this.#asked = message;
    this.#howToAnswer = undefined;
    this.session.update({ model: `${message.model.providerID}/${message.model.modelID}` });
    const typed = textOf(parts.filter((part) => !part.synthetic));
    if (typed || !textOf(parts)) this.session.prompt(typed);
    else this.session.message({ role: "user", origin: "host", content: textOf(parts) });
  }

  // Title and summary requests have system prompts too, so keep this until `requesting` confirms
  // that it belongs to the main agent.
  sawSystemPrompt(text) {
    this.#systemPrompt = text;
  }

  requesting(agent) {
    if (agent === this.#asked?.agent) this.session.update({ system_prompt: this.#systemPrompt });
  }

  async steer() {
    const batches = this.session.take();
    if (batches.length > 0) await this.send(batches, { noReply: true });
  }

  /** Sends batches as a message. Unless `noReply` is set, resolves when the agent has answered. */
  send(batches, options) {
    const { agent, model, system, format, variant = model?.variant } = this.#asked ?? {};
    const text = batches.map((batch) => batch.text).join("\n\n");
    const parts = [{ type: "text", text, metadata: { shadowd: true } }];
    const body = { agent, model, variant, system, format, parts, ...options };
    return this.#client.session.prompt({ path: { id: this.session.id }, body });
  }

  async handle(type, { info, part, status }) {
    if (type === "message.updated" && info.role === "assistant") this.#sawMessage(info);
    else if (type === "message.part.updated") this.#sawPart(part);
    else if (type === "session.status") this.#sawStatus(status.type);
    else if (type === "session.compacted")
      this.session.history(await this.#visible(), "compaction");
    else if (type === "session.deleted") this.session.end();
    else if (type === "session.updated" && info.revert && !this.#isRewound) {
      this.#isRewound = true;
      this.session.abort();
    }
  }

  #sawMessage({ id, summary, time, finish, error }) {
    if (summary) return;
    if (!time.completed && !finish && this.#turn?.id !== id) {
      this.#turn = { id, sent: new Set(), hasCalls: false };
      this.#hasAnswered = false;
    }
    if (!time.completed || this.#turn?.id !== id) return;
    this.#hasAnswered = !error && Boolean(finish) && !this.#turn.hasCalls;
    if (!error && this.#turn.hasCalls) this.session.turnEnd();
  }

  // opencode repeats a part each time that it changes.
  #sawPart(part) {
    const turn = this.#turn;
    if (part.messageID !== turn?.id || (part.type === "text" && !part.time?.end)) return;
    for (const [index, message] of translatePart(part).entries()) {
      if (turn.sent.has(`${part.id} ${index}`)) continue;
      turn.sent.add(`${part.id} ${index}`);
      turn.hasCalls ||= part.type === "tool";
      this.session.message(message);
    }
  }

  #sawStatus(status) {
    this.#isIdle = status === "idle";
    // Ignore an idle event without a turn: opencode repeats it, and sends one after compaction.
    if (!this.#isIdle || !this.#turn) return;
    this.#turn = undefined;
    // Do not wake an agent that was stopped by an interrupt or an error.
    if (!this.#hasAnswered) return void this.session.abort();
    this.reviewed = this.session.answered({ isHeadless: Boolean(headless) });
    this.#wakeIfIdle();
  }

  /** Adds the feedback hint to a status toast, which would otherwise replace the hint's toast. */
  #withAnswers(line) {
    return [line, this.#howToAnswer].filter(Boolean).join("\n");
  }

  #wakeIfIdle() {
    if (headless || !this.#isIdle) return;
    const batches = this.session.take({ waking: true });
    if (batches.length === 0) return;
    this.#isIdle = false;
    this.send(batches).catch(() => {});
  }

  #visible() {
    return visible(this.#client, this.session.id);
  }
}

export function isOurs(part) {
  return Boolean(part.metadata?.shadowd);
}

/** Returns the session's messages since its last summary. */
async function visible(client, id) {
  const { data = [] } = await client.session.messages({ path: { id } });
  const start = data.findLastIndex(({ info }) => info.summary === true && !info.error);
  return data.slice(Math.max(start, 0)).flatMap(({ info, parts }) => {
    const content = textOf(parts);
    if (info.summary === true) return [{ role: "summary", content }];
    if (info.role === "assistant") return parts.flatMap(translatePart);
    const isTyped = parts.some((part) => part.type === "text" && !part.synthetic);
    const origin = parts.some(isOurs) ? "shadow" : isTyped ? "user" : "host";
    return content ? [{ role: "user", origin, content }] : [];
  });
}

function translatePart({ type, text, tool, callID, state }) {
  if (type === "text") return text ? [{ role: "assistant", content: text }] : [];
  if (type !== "tool" || state.status === "pending") return [];
  const call = {
    role: "assistant",
    tool_calls: [{ id: callID, name: tool, arguments: state.input }],
  };
  if (state.status === "running") return [call];
  const result = {
    role: "tool",
    tool_call_id: callID,
    content: state.output ?? state.error,
    is_error: state.status === "error" || Boolean(state.metadata?.exit),
    exit_code: state.metadata?.exit,
  };
  return [call, result];
}

function textOf(parts) {
  return parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
}
