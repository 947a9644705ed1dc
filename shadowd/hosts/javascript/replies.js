// A provider wants its own reply back unchanged, thinking and signatures included, and the
// protocol's messages do not carry those. So recent replies are kept here, by run and call.

const KEPT = 512;

export class Replies {
  #native = new Map();

  keep(runId, message, native) {
    if (message.tool_calls.length === 0) return;
    this.#native.set(key(runId, message), native);
    if (this.#native.size > KEPT) this.#native.delete(this.#native.keys().next().value);
  }

  find(runId, message) {
    return this.#native.get(key(runId, message));
  }
}

function key(runId, message) {
  return JSON.stringify([runId, message.tool_calls?.map(({ id }) => id)]);
}

/** Converts a message's content, which is a string or a list of blocks, to text blocks. */
export function textBlocks(content) {
  const blocks = [content ?? []].flat().map((part) => ({ type: "text", text: part.text ?? part }));
  return blocks.filter(({ text }) => text !== "");
}

/** Joins the text blocks of a reply. */
export function textOf(blocks) {
  return blocks.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
}
