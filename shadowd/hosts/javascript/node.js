// A Link's platform for hosts that run on Node or Bun.

import { spawn } from "node:child_process";

export const node = {
  spawn([command, ...args], { onText, onExit }) {
    let child;
    try {
      child = spawn(command, args, { stdio: ["pipe", "pipe", "ignore"], windowsHide: true });
    } catch (error) {
      // Node throws some failures, such as ENOTDIR, where it emits the others.
      queueMicrotask(() => onExit(error.message));
      return { write() {}, kill() {} };
    }
    const kill = () => child.kill("SIGKILL");
    const exited = (cause) => {
      process.off("exit", kill);
      onExit(cause);
    };
    // A daemon leaves by itself when its host does, but not a frozen one.
    process.on("exit", kill);
    child.on("error", (error) => exited(error.message));
    child.on("close", (code, signal) => exited(signal ?? `exit status ${code}`));
    // A broken pipe is reported as the exit that caused it.
    child.stdin?.on("error", () => {});
    child.stdout?.setEncoding("utf8").on("data", onText);
    return { write: (text) => child.stdin?.write(text), kill };
  },

  after(ms, action) {
    const timer = setTimeout(action, ms);
    return () => clearTimeout(timer);
  },
};
