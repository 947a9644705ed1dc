// The `spawn` and `after` functions that a Link needs, for hosts that run on Node or Bun.

import { spawn } from "node:child_process";

export const node = {
  spawn([command, ...args], { onText, onExit }) {
    let child;
    try {
      child = spawn(command, args, { stdio: ["pipe", "pipe", "ignore"], windowsHide: true });
    } catch (error) {
      // Node throws some spawn failures, such as ENOTDIR, instead of emitting an error event.
      queueMicrotask(() => onExit(error.message));
      return { write() {}, kill() {} };
    }
    const kill = () => child.kill("SIGKILL");
    const exited = (cause) => {
      process.off("exit", kill);
      onExit(cause);
    };
    // A healthy daemon exits when its host does, but a frozen one has to be killed.
    process.on("exit", kill);
    child.on("error", (error) => exited(error.message));
    child.on("close", (code, signal) => exited(signal ?? `exit status ${code}`));
    // Ignore a broken pipe, since the `close` event reports the exit that caused it.
    child.stdin?.on("error", () => {});
    child.stdout?.setEncoding("utf8").on("data", onText);
    return { write: (text) => child.stdin?.write(text), kill };
  },

  after(ms, action) {
    const timer = setTimeout(action, ms);
    return () => clearTimeout(timer);
  },
};
