// The tools that shadowd gives the main agent: management, and the search for capabilities.

import { plain } from "./daemon.js";
import installed from "./installed.js";

const SEARCH = {
  name: "tool_search",
  description: installed.prompts.tool_search,
  input_schema: {
    type: "object",
    properties: { query: { type: "string" }, limit: { type: "integer", minimum: 1 } },
    required: ["query"],
  },
};

/** Each has `name`, `description` and `input_schema`. None while the daemon is out of reach. */
export async function agentTools(session) {
  const answer = await session.promptly("management_tools");
  return answer ? [...answer.tools, SEARCH] : [];
}

/**
 * Runs one of `agentTools`, and throws what the agent should be told of a failure.
 * @param confirm asks the person `(path, diff)`; absent when there is no person
 */
export async function runAgentTool(session, name, parameters, confirm) {
  const result = await session.request(name, parameters);
  if (!result) throw new Error("shadowd is not running.");
  if (!result.change_id) return result;
  const { change_id, path, diff } = result;
  const approve = confirm ? await confirm(plain(path), plain(diff)).catch(() => false) : false;
  const outcome = await session.request("confirm_change", { change_id, approve });
  if (!confirm) throw new Error(installed.prompts.no_person);
  if (!approve) throw new Error(installed.prompts.declined);
  if (!outcome) throw new Error("shadowd stopped before it confirmed the change.");
  return { ...outcome, path };
}
