"""A scripted model server on loopback, for the real SDKs and the real hosts.

It speaks Anthropic Messages (`/v1/messages`), OpenAI Responses (`/v1/responses`) and Chat
Completions (`/v1/chat/completions`), streaming or not as the request asks. Script it by content,
since hosts make side requests that would eat a counter:

    def script(request):
        if not request.tool_results:
            return call("read", path="a.py")
        return report("a.py is wrong.", severity=0.8)

    with ModelServer(script) as server:
        config = {"providers": {"mock": server.provider("anthropic")},
                  "default_shadow_model": "mock/any-id"}        # or: server.config("anthropic")
        ...
        first = server.wait_for(1)[0]                           # a `Request`

A script runs in the connection's thread. It returns a string (plain text), an `Answer`, an
`HttpError` or `Reset()`; either of these may also be given in place of a script.

    Answer("text", calls=[Call("bash", {"command": "ls"})], thinking="hm", usage=Tokens(9, 2))
    Answer(calls=[Call("read", '{"path": ')])    broken tool JSON: a string is sent as it is
    Answer("late", hold=event)                   begins, then waits for `event.set()`
    Answer("late", hold=event, begin=False)      sends nothing, not even headers, until then
    stall()                                      holds until the client goes away
    Answer("again ", forever=True)               streams its text for ever (or pass an iterator)
    Answer("half", fault="early_end")            a clean end with no terminal event
    Answer("half", fault="reset")                a TCP reset in mid-stream; `Reset()` is before it
    Answer("half", fault="error")                an error event in mid-stream
    Answer("whole", fault="hang_up")             every event, then a close without the last chunk
    Answer("cut", stop="max_tokens")             or "refusal", or any reason in the API's own words
    HttpError(429, headers={"Retry-After": "3600"}), overflow(request), html_page(502)

`ModelServer(script, service="deepseek")` refuses what that service refuses, and answers in its
manner: see `model_services.py`. Requests for `claude-…` on the Messages API always get Anthropic's.

`server.url` is the base URL for Anthropic clients, and `server.url + "/v1"` for OpenAI's. A script
that raises answers 500, and the exception is raised again when the `with` block ends.
"""

import contextlib
import itertools
import json
import select
import socket
import struct
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model_formats import CHAT_SERVICES, FORMATS
from tests.support.model_services import refusal

APIS = tuple(FORMATS)
_PATHS = {
    "/messages": "anthropic",
    "/responses": "openai-responses",
    "/chat/completions": "openai-chat",
}
_call_numbers = itertools.count(1)


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Mapping | str = field(default_factory=dict)
    id: str = field(default_factory=lambda: f"call_{next(_call_numbers)}")

    @property
    def json(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True)
class Tokens:
    """The four counts do not overlap. A cache count of None is left out of the reply."""

    input: int = 100
    output: int = 10
    cache_read: int | None = None
    cache_write: int | None = None
    cost: float | None = None
    """Only OpenRouter gives one."""


@dataclass(frozen=True)
class Answer:
    text: str = ""
    calls: Sequence[Call] = ()
    thinking: str = ""
    usage: Tokens | None = Tokens()
    stop: str | None = None
    hold: threading.Event | None = None
    begin: bool = True
    forever: bool | Iterable[str] = False
    pace: float = 0.001
    """Seconds between the pieces of an endless stream."""
    fault: str | None = None


@dataclass(frozen=True)
class HttpError:
    """With no `body`, the message is wrapped in the API's own error object."""

    status: int
    message: str = "scripted failure"
    code: str = "api_error"
    headers: Mapping[str, str] = field(default_factory=dict)
    body: str | None = None


@dataclass(frozen=True)
class Reset:
    """A TCP reset in place of a response."""


def call(name, /, **arguments):
    return Answer(calls=[Call(name, arguments)])


def report(content, **fields):
    return call("report_to_main", content=content, **fields)


def stall():
    return Answer("NO_FINDINGS", hold=threading.Event())


def overflow(request):
    if request.api == "anthropic":
        message = "prompt is too long: 250000 tokens > 200000 maximum"
        return HttpError(400, message, "invalid_request_error")
    return HttpError(400, "Your input is more than this model takes.", "context_length_exceeded")


def html_page(status=502):
    page = "<!DOCTYPE html><html><body><h1>Bad gateway</h1><script>x()</script></body></html>"
    return HttpError(status, headers={"Content-Type": "text/html"}, body=page)


@dataclass(eq=False)
class Request:
    """One model request. Times are `time.perf_counter()`, and header names are in lower case."""

    api: str
    path: str
    raw: bytes = field(repr=False)
    headers: dict
    arrived: float
    connection: int
    """The client's port: equal for requests that reused a connection."""
    closed: threading.Event = field(default_factory=threading.Event)
    """Set when the client closes the socket before the answer is complete."""
    closed_at: float | None = None

    @cached_property
    def body(self):
        return json.loads(self.raw)

    @property
    def model(self):
        return self.body.get("model")

    @cached_property
    def tools(self):
        """The names of the tools on offer."""
        return [tool.get("function", tool).get("name") for tool in self.body.get("tools") or ()]

    @cached_property
    def messages(self):
        messages = self.body.get("messages") or self.body.get("input") or []
        return [{"role": "user", "content": messages}] if isinstance(messages, str) else messages

    @cached_property
    def text(self):
        """All that the model is told, system prompt first, without the tool definitions."""
        return _flatten([self.body.get("system"), self.body.get("instructions"), self.messages])

    @cached_property
    def last_text(self):
        """The text of the last message."""
        return _flatten(self.messages[-1:])

    @cached_property
    def tool_results(self):
        """The text of each tool result so far."""
        results = []
        for message in self.messages:
            if message.get("role") == "tool" or message.get("type", "").endswith("_call_output"):
                results.append(_flatten(message))
            elif isinstance(blocks := message.get("content"), list):
                results += [_flatten(b) for b in blocks if b.get("type") == "tool_result"]
        return results


def _flatten(value):
    if isinstance(value, list):
        return "\n".join(filter(None, map(_flatten, value)))
    if isinstance(value, dict):
        keys = ("text", "content", "output", "tool_calls", "function", "arguments")
        given = json.dumps(value["input"]) if "input" in value else None
        return _flatten([*(value.get(key) for key in keys), given])
    return value if isinstance(value, str) else ""


class ModelServer:
    def __init__(self, script="NO_FINDINGS", port=0, service=None):
        self.script = script
        self.service = service
        self.requests = []
        self._arrival = threading.Condition()
        self._failures = []
        self._sockets = set()
        self._http = _HttpServer(("127.0.0.1", port), _Handler)
        self._http.owner = self
        self.port = self._http.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, kind, error, traceback):
        self._http.shutdown()
        for connection in list(self._sockets):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._http.server_close()
        if self._failures and error is None:
            raise self._failures[0]

    def provider(self, api="openai-chat", **fields):
        """An entry for `providers` in config.json. It needs no key unless given `api_key_env`."""
        return {"api": api, "base_url": self.url + ("" if api == "anthropic" else "/v1"), **fields}

    def config(self, api="openai-chat", **fields):
        """The keys of config.json that send every model Shadow here."""
        providers = {"mock": self.provider(api, **fields)}
        return {"providers": providers, "default_shadow_model": "mock/scripted"}

    def wait_for(self, count=1, where=lambda request: True, timeout=90):
        """Blocks until `count` matching requests have arrived, and returns all that match."""

        def matching():
            return [request for request in self.requests if where(request)]

        with self._arrival:
            if not self._arrival.wait_for(lambda: len(matching()) >= count, timeout):
                raise TimeoutError(f"{len(matching())} of {count} model requests arrived")
            return matching()

    def _answer(self, request):
        with self._arrival:
            self.requests.append(request)
            self._arrival.notify_all()
        if message := refusal(self.service, request):
            return HttpError(400, message, "invalid_request_error")
        try:
            answer = self.script(request) if callable(self.script) else self.script
        except Exception as error:
            self._failures.append(error)
            return HttpError(500, f"the script raised {error!r}")
        return Answer(answer) if isinstance(answer, str) else answer


class _HttpServer(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.owner._sockets.add(self.connection)
        with contextlib.suppress(OSError):
            super().handle()
        self.server.owner._sockets.discard(self.connection)

    def log_message(self, *args):
        pass

    def do_HEAD(self):
        self._send(200, "")

    def do_GET(self):
        self._send(200, json.dumps({"object": "list", "data": [], "models": []}))

    def do_POST(self):
        raw = self._read_body()
        if len(raw) < int(self.headers.get("content-length", 0)):
            raise ConnectionResetError("the client gave up before it had sent its request")
        arrived = time.perf_counter()
        path = self.path.partition("?")[0]
        api = next((api for suffix, api in _PATHS.items() if path.endswith(suffix)), None)
        if path.endswith("/count_tokens"):
            return self._send(200, json.dumps({"input_tokens": len(raw) // 4}))
        if api is None:
            return self._send(404, json.dumps({"error": {"message": f"no such path: {path}"}}))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(api, self.path, raw, headers, arrived, self.client_address[1])
        try:
            self._respond(request, self.server.owner._answer(request))
        except OSError:
            request.closed_at = time.perf_counter()
            request.closed.set()
            self.close_connection = True
        return None

    def _read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _respond(self, request, answer):
        form = CHAT_SERVICES.get(self.server.owner.service) or FORMATS[request.api]
        if isinstance(answer, Reset):
            self._reset()
        elif isinstance(answer, HttpError):
            error = json.dumps(form.error(answer.code, answer.message))
            self._send(answer.status, error if answer.body is None else answer.body, answer.headers)
        elif request.body.get("stream"):
            self._stream(form(request.model, answer), answer)
        else:
            self._wait(answer.hold)
            self._send(200, json.dumps(form(request.model, answer).whole()))

    def _stream(self, form, answer):
        if not answer.begin:
            self._wait(answer.hold)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self._emit(form.opening())
        self._wait(answer.hold)
        for event in form.content(_pieces(answer)):
            self._emit([event])
            if answer.forever:
                self._pause(answer.pace)
        if answer.fault == "reset":
            return self._reset()
        if answer.fault == "hang_up":
            self.close_connection = True
            return self._emit(form.closing())
        endings = {"early_end": list, "error": form.failure, None: form.closing}
        return self._emit(endings[answer.fault](), last=True)

    def _emit(self, events, last=False):
        data = "".join(map(_sse, events)).encode()
        chunk = b"%x\r\n%s\r\n" % (len(data), data) if data else b""
        self.wfile.write(chunk + (b"0\r\n\r\n" if last else b""))

    def _send(self, status, body, headers=None):
        data = body.encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _wait(self, release):
        while release is not None and not release.is_set():
            self._pause(0.005)

    def _pause(self, seconds):
        """Sleeps, but wakes at once if the client closes the socket."""
        readable, _, _ = select.select([self.connection], [], [], seconds)
        if readable and not self.connection.recv(1, socket.MSG_PEEK):
            raise ConnectionAbortedError

    def _reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.rfile.close()
        self.connection.close()
        self.close_connection = True


def _pieces(answer):
    if answer.forever is True:
        return itertools.repeat(answer.text)
    half = len(answer.text) // 2
    return answer.forever or [piece for piece in (answer.text[:half], answer.text[half:]) if piece]


def _sse(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
