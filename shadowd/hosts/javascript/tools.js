// The tools that shadowd gives the main agent: management, and the search for capabilities.

import { plain } from "./daemon.js";
import installed from "./installed.js";

// A diff is shown in pages, since Claude Code's dialog holds only 2,000 characters.
const PAGE = /(?:[^\n]{1,100}\n?|\n){1,16}/gu;

const SEARCH = {
  name: "tool_search",
  description: installed.prompts.tool_search,
  input_schema: {
    type: "object",
    properties: { query: { type: "string" }, limit: { type: "integer", minimum: 1 } },
    required: ["query"],
  },
};

// One tool stands for all the management methods, because each tool is paid for in every request.
const ACTIONS = [
  "list_shadows",
  "get_config",
  "create_shadow",
  "update_shadow",
  "enable_shadow",
  "disable_shadow",
  "delete_shadow",
  "update_config",
];
const MANAGE = {
  name: "manage_shadows",
  description: installed.prompts.manage_shadows,
  input_schema: {
    type: "object",
    properties: {
      action: { type: "string", enum: ACTIONS },
      id: { type: "string" },
      fields: { type: "object", additionalProperties: true },
      unset: { type: "array", items: { type: "string" } },
      body: { type: "string" },
      scope: { type: "string", enum: ["user", "project"] },
    },
    required: ["action"],
  },
};

export const agentTools = [MANAGE, SEARCH];

/**
 * Runs one of `agentTools`. A failure throws an error whose message is meant for the agent.
 * @param confirm `(question, diffPage)` asks the person. It is absent in a headless run.
 */
export async function runAgentTool(session, name, { action, ...parameters }, confirm) {
  // A host may not check the schema, and other methods, such as `confirm_change`, are the person's.
  if (name !== SEARCH.name && !ACTIONS.includes(action)) {
    throw new Error(`\`action\` must be one of ${ACTIONS.join(", ")}.`);
  }
  const result = await session.request(name === SEARCH.name ? name : action, parameters);
  if (!result) throw new Error("shadowd is not running.");
  if (!result.change_id) return result;
  const { change_id, path, diff } = result;
  const approve = Boolean(confirm) && (await review(plain(path), plain(diff), confirm));
  const outcome = await session.request("confirm_change", { change_id, approve });
  if (!confirm) throw new Error(installed.prompts.no_person);
  if (!approve) throw new Error(installed.prompts.declined);
  if (!outcome) throw new Error("shadowd stopped before it confirmed the change.");
  return { ...outcome, path };
}

async function review(path, diff, confirm) {
  const pages = diff.match(PAGE) ?? [""];
  for (const [index, page] of pages.entries()) {
    const isLast = index === pages.length - 1;
    const question = isLast ? `Change ${path}?` : `Part ${index + 1} of ${pages.length}. Read on?`;
    if (!(await confirm(question, page))) return false;
  }
  return true;
}
