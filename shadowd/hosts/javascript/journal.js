// Keeps the conversation in bounded memory, so that it can be sent to a restarted daemon.
//
// The oldest messages are dropped first. Prompts are kept longer, since they say what was asked.

// This is about a million tokens. The Python bridge has the same limits, in `MessageTree`.
const MAX_CHARS = 4_000_000;
const MAX_OLD_PROMPT_CHARS = 2_000_000;
const LEFT_OUT = { role: "summary", content: "Earlier messages are left out." };

class Queue {
  #entries = new Set();
  #chars = 0;

  /** Adds an entry, and returns the oldest entries that had to be dropped to fit in `room`. */
  push(entry, room) {
    this.#entries.add(entry);
    this.#chars += entry.chars;
    const dropped = [];
    for (const oldest of this.#entries) {
      if (this.#chars <= room) break;
      this.#entries.delete(oldest);
      this.#chars -= oldest.chars;
      dropped.push(oldest);
    }
    return dropped;
  }

  get messages() {
    return Array.from(this.#entries, ({ message }) => message);
  }
}

export class Journal {
  #recent = new Queue();
  #oldPrompts = new Queue();
  #isWhole = true;

  constructor(messages = []) {
    for (const message of messages) this.add(message);
  }

  add(given) {
    const message = withoutImages(given);
    const entry = { message, chars: JSON.stringify(message).length };
    for (const dropped of this.#recent.push(entry, MAX_CHARS)) {
      this.#isWhole = false;
      if (isPrompt(dropped.message)) this.#oldPrompts.push(dropped, MAX_OLD_PROMPT_CHARS);
    }
  }

  get messages() {
    const past = this.#isWhole ? [] : [LEFT_OUT, ...this.#oldPrompts.messages];
    return [...past, ...this.#recent.messages];
  }
}

function isPrompt({ role, origin = "user", content }) {
  const holdsResults = Array.isArray(content) && content.some(({ type }) => type === "tool_result");
  return role === "user" && origin === "user" && !holdsResults;
}

/** Removes image data, which the daemon ignores and which would fill the journal. */
function withoutImages(holder) {
  if (holder?.type === "image") return { type: "image" };
  if (!Array.isArray(holder?.content)) return holder;
  return { ...holder, content: holder.content.map(withoutImages) };
}
