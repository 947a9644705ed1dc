"""An editor, as far as an ACP agent can tell."""

from tests.hosts.bridge.peer import Peer


class Editor(Peer):
    def open(self, cwd):
        self.call("initialize", protocolVersion=1, clientCapabilities={})
        self.session = self.new_session(cwd)
        return self

    def new_session(self, cwd):
        return self.call("session/new", cwd=str(cwd), mcpServers=[])["sessionId"]

    def prompt(self, text, session=None):
        blocks = [{"type": "text", "text": text}]
        return self.ask("session/prompt", sessionId=session or self.session, prompt=blocks)

    def stop_reason(self, request_id):
        return self.response(request_id)["result"]["stopReason"]

    def run(self, text, session=None):
        assert self.stop_reason(self.prompt(text, session)) == "end_turn"
        return self.shown(session)

    def cancel(self):
        self.notify("session/cancel", sessionId=self.session)

    def shown(self, session=None):
        """All that the person has read as the agent's messages."""
        updates = [
            message["params"]["update"]
            for message in self.messages
            if message.get("method") == "session/update"
            and message["params"]["sessionId"] == (session or self.session)
        ]
        chunks = [u for u in updates if u.get("sessionUpdate") == "agent_message_chunk"]
        return "".join(chunk["content"]["text"] for chunk in chunks)

    def hear(self, message):
        if message.get("method") == "session/request_permission":
            options = message["params"]["options"]
            once = next(option for option in options if option["kind"] == "allow_once")
            outcome = {"outcome": "selected", "optionId": once["optionId"]}
            self.send(id=message["id"], result={"outcome": outcome})
