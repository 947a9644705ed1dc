// An editor's JSON-RPC library as the host: Content-Length framing, and its own ids and errors.
const assert = require("node:assert");
const { spawn } = require("node:child_process");

const [installed, command, ...args] = process.argv.slice(2);
const rpc = require(require.resolve("vscode-jsonrpc/node", { paths: [installed] }));

async function main() {
  const child = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
  const connection = rpc.createMessageConnection(child.stdout, child.stdin);
  const report = new Promise((resolve) => connection.onNotification("shadow-report", resolve));
  connection.listen();
  assert.equal((await connection.sendRequest("initialize")).protocol_version, 1);
  await assert.rejects(connection.sendRequest("run", { shadow_id: "nobody" }), { code: -32001 });
  await connection.sendNotification("message", { role: "user", content: "修复解析器 🐙" });
  await connection.sendNotification("message", { role: "assistant", content: "All tests pass." });
  await connection.sendNotification("turn_end");
  const { delivery, text } = await report;
  console.log(`${delivery}:\n${text}`);
  await connection.sendRequest("shutdown");
  connection.dispose();
}

main();
