// Runs follow-ups in `opencode run`. That command stops listening when the agent first goes idle,
// and no earlier hook can recognise a final answer. It does wait for `dispose`, so follow-ups run
// there, and this file prints their answers and rejects their permission requests.

class Headless {
  #isFinishing = false;

  async finish(conversation) {
    this.#isFinishing = true;
    for (;;) {
      await conversation.reviewed;
      const batches = conversation.session.take({ waking: true });
      if (batches.length === 0) return;
      const { data } = await conversation.send(batches);
      for (const part of data?.parts ?? []) if (part.type === "text") print(part);
    }
  }

  handle(client, type, { id, sessionID }) {
    if (!this.#isFinishing || type !== "permission.asked") return;
    const path = { id: sessionID, permissionID: id };
    client
      .postSessionIdPermissionsPermissionId({ path, body: { response: "reject" } })
      .catch(() => {});
  }
}

function print(part) {
  const event = { type: "text", timestamp: Date.now(), sessionID: part.sessionID, part };
  const isJson = /--format[ =]json\b/.test(process.argv.join(" "));
  process.stdout.write(`${isJson ? JSON.stringify(event) : part.text.trim()}\n`);
}

const isRun = process.argv.includes("run");
const isInteractive = ["--interactive", "-i"].some((flag) => process.argv.includes(flag));

/** Defined only in a non-interactive `opencode run`. */
export const headless = isRun && !isInteractive ? new Headless() : undefined;
