// The opencode plugin. One daemon serves all the sessions of a project folder.

import { Daemon } from "./shared/daemon.js";
import { node } from "./shared/node.js";
import { passOn } from "./shared/session.js";
import { Conversation, isOurs } from "./conversation.js";
import { headless } from "./headless.js";
import { Models } from "./model.js";

const TOAST_MS = 10000;

/** The hooks by folder. A headless follow-up makes opencode load the plugin a second time. */
const loaded = new Map();

export async function shadowd({ client, directory }) {
  if (loaded.has(directory))
    return { ...loaded.get(directory), event: undefined, dispose: undefined };

  const conversations = new Map();
  const parents = new Map();
  /** By call id. A toast soon disappears, so these notices are also added to the call's output. */
  const notices = new Map();
  // A new toast replaces the old one, so it repeats any warning that has not expired yet.
  let warnings = [];
  const tell = (text, variant) => {
    if (headless) return void process.stderr.write(`${text}\n`);
    warnings = warnings.filter(({ at }) => Date.now() - at < TOAST_MS);
    const message = [...warnings.map((each) => each.text), text].join("\n");
    if (variant !== "info") warnings.push({ text, at: Date.now() });
    client.tui.showToast({ body: { message, variant, duration: TOAST_MS } }).catch(() => {});
  };
  const shows = {
    toast: (message) => headless || tell(message, "info"),
    alert: (message) => tell(message, "warning"),
  };
  // The daemon starts at the first prompt, since opencode also loads plugins to list sessions.
  const traits = { name: "opencode", servesModels: true, structuredReplies: true };
  const daemon = new Daemon({ ...node, ...traits, tell });
  const models = new Models(client);

  /** Returns the session's conversation, or undefined for a sub-agent's session. */
  async function conversationOf(id) {
    if (!conversations.has(id)) {
      const { data } = await client.session.get({ path: { id } });
      const isMain = data && !data.parentID;
      const opened = isMain ? await Conversation.open(daemon, client, models, data, shows) : undefined;
      conversations.set(id, opened);
      parents.set(id, data?.parentID);
    }
    return conversations.get(id);
  }

  /** Returns the conversation that this session is, or that it is a sub-agent of. */
  async function mainConversationOf(id) {
    return id && ((await conversationOf(id)) ?? mainConversationOf(parents.get(id)));
  }

  const hooks = {
    async config(config) {
      config.command ??= {};
      config.command.shadow ??= {
        description: "Show, run or pause your Shadows",
        template: "shadow",
      };
    },

    async "command.execute.before"({ command, sessionID, arguments: text }) {
      if (command !== "shadow") return;
      const answer = await (await conversationOf(sessionID))?.session.command(text);
      if (answer) tell(answer.guide ? NO_MANAGEMENT : answer.text, "info");
      // Throwing is the only way to keep opencode from sending the command to the model.
      throw new Error("shadowd has answered /shadow.");
    },

    "chat.message": harmless(async ({ sessionID }, { message, parts }) => {
      if (!parts.some(isOurs)) await (await conversationOf(sessionID))?.prompted(message, parts);
    }),

    "experimental.chat.system.transform": harmless(({ sessionID }, { system }) => {
      conversations.get(sessionID)?.sawSystemPrompt(system.join("\n\n"));
      models.replaceSystem(sessionID, system);
    }),

    "chat.params": harmless(({ sessionID, agent }, { options }) => {
      conversations.get(sessionID)?.requesting(agent);
      models.keepCacheKey(sessionID, options);
    }),

    // Throwing refuses the call. opencode gives a plugin no way to ask the person.
    async "tool.execute.before"({ tool, sessionID, callID }, { args }) {
      if (models.serves(sessionID)) return;
      const conversation = await harmless(mainConversationOf)(sessionID);
      if (!conversation) return;
      const call = { id: callID, name: tool, arguments: args };
      const { decision, reason } = await conversation.session.beforeTool(call);
      if (decision !== "allow") throw new Error(reason);
      if (reason) notices.set(callID, reason);
    },

    "tool.execute.after": harmless(({ sessionID, callID }, result) => {
      const notice = notices.get(callID);
      if (notices.delete(callID) && typeof result?.output === "string") {
        result.output += `\n\n${passOn(notice)}`;
      }
      return conversations.get(sessionID)?.steer();
    }),

    event: harmless(({ event: { type, properties } }) => {
      const id = properties.sessionID ?? properties.part?.sessionID ?? properties.info?.id;
      const handled = conversations.get(id)?.handle(type, properties);
      if (type === "session.deleted") conversations.delete(id);
      headless?.handle(client, type, properties);
      return handled;
    }),

    async dispose() {
      try {
        for (const conversation of conversations.values()) await headless?.finish(conversation);
      } finally {
        loaded.delete(directory);
        await daemon.close();
      }
    },
  };

  /** Wraps a hook so that an error becomes a warning, and does not fail the agent's turn. */
  function harmless(hook) {
    return async (...args) => {
      try {
        return await hook(...args);
      } catch (error) {
        daemon.tellOnce(`shadowd: ${error.message}`, "warning");
      }
    };
  }

  loaded.set(directory, hooks);
  return hooks;
}

const NO_MANAGEMENT =
  "In opencode the agent cannot change Shadows. Edit their files: see `shadowd list`.";
