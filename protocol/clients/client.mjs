// A shadowd host in JavaScript, with no dependency. Copy it, or run it:
//
//   node client.mjs [COMMAND...]        the command defaults to `shadowd serve`

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

export function connect([command, ...args], onNotification) {
  const child = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
  const pending = new Map();
  let lastId = 0;

  // A daemon that is missing or dies fails its requests, and must not take the host with it.
  child.on("error", () => {});
  child.stdin.on("error", () => {});
  const closed = new Promise((resolve) => child.on("close", resolve));
  const gone = closed.then(() => new Error("shadowd has exited"));
  gone.then((error) => pending.forEach(({ reject }) => reject(error)));

  createInterface({ input: child.stdout }).on("line", (line) => {
    const { id, method, params, result, error } = JSON.parse(line);
    if (method) return onNotification(method, params);
    const waiting = pending.get(id);
    pending.delete(id);
    if (error) waiting?.reject(Object.assign(new Error(error.message), { code: error.code }));
    else waiting?.resolve(result);
  });

  const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  return {
    notify: (method, params = {}) => void send({ method, params }),
    async request(method, params = {}) {
      if (child.stdout.closed) throw await gone;
      return new Promise((resolve, reject) => {
        pending.set(++lastId, { resolve, reject });
        send({ id: lastId, method, params });
      });
    },
    // The daemon finishes its reviews at the end of its input, and then exits.
    close() {
      child.stdin.end();
      return closed;
    },
  };
}

if (process.argv[1] && import.meta.url === pathToFileURL(process.argv[1]).href) {
  const command = process.argv.length > 2 ? process.argv.slice(2) : ["shadowd", "serve"];
  const shadowd = connect(command, (method, params) => {
    if (method === "shadow-report") console.log(`${params.delivery}:\n${params.text}`);
  });
  shadowd.notify("message", { role: "user", content: "Fix the parser." });
  shadowd.notify("message", { role: "assistant", content: "Done. All tests pass." });
  shadowd.notify("turn_end");
  await shadowd.request("drain");
  process.exitCode = await shadowd.close();
}
