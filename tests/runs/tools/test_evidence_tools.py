"""The remote tools, against a loopback stand-in for Jina and Context7, and `pdf_search`."""

import json
import os
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from shadowd.domain.config import Config, Services
from shadowd.domain.entries import Entry, EntryKind
from tests.support.clock import skipping

JINA_KEY, CONTEXT7_KEY = "stand-in-" + "for-jina", "stand-in-" + "for-context7"
PAGE = "https://docs.example/guide"
HIT = {"title": "Guide", "url": PAGE, "description": "How to."}
LIBRARY = {"id": "/acme/parse", "description": "Parses.", "versions": ["v2"]}
CALLS = {
    "web_search": {"query": "parser"},
    "web_fetch": {"url": PAGE},
    "library_search": {"name": "parse", "query": "errors"},
    "library_docs": {"library_id": "/acme/parse", "query": "errors"},
}
REPLIES = {
    ("POST", "/search/"): {"code": 200, "status": 20000, "data": [HIT]},
    ("POST", "/reader/"): {"code": 200, "status": 20000, "data": {**HIT, "content": "# Steps"}},
    ("GET", "/api/v2/libs/search"): {"results": [{**LIBRARY, "title": "Parse"}]},
    ("GET", "/api/v2/context"): "### Errors\n\nCatch ParseError.",
}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        sent = json.loads(body) if body else dict(parse_qsl(url.query))
        self.server.requests.append((self.headers["Authorization"], sent))
        status, reply = self.server.reply or (200, REPLIES[self.command, url.path])
        data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(data)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setenv("JINA_API_KEY", JINA_KEY)
    monkeypatch.setenv("CONTEXT7_API_KEY", CONTEXT7_KEY)
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.reply = [], None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def remote(granted, service):
    base = f"http://127.0.0.1:{service.server_port}"
    services = Services(
        jina_search_url=f"{base}/search",
        jina_reader_url=f"{base}/reader/",
        context7_url=f"{base}/api/v2",
    )

    def remote(prompt=f"See {PAGE}.", agent=""):
        entries = (Entry(1, EntryKind.PROMPT, prompt), Entry(2, EntryKind.AGENT, agent))
        return granted(*CALLS, config=Config(services=services), entries=entries)

    return remote


async def test_each_tool_speaks_its_service_with_that_services_key(remote, service):
    tools = remote()
    assert [await tools.ok(name, **arguments) for name, arguments in CALLS.items()] == [
        f"Guide\n{PAGE}\nHow to.",
        "Guide\n\n# Steps",
        "/acme/parse\nParse\nParses.\nVersions: v2",
        "### Errors\n\nCatch ParseError.",
    ]
    jina, context7 = f"Bearer {JINA_KEY}", f"Bearer {CONTEXT7_KEY}"
    assert service.requests == [
        (jina, {"q": "parser", "num": 5}),
        (jina, {"url": PAGE}),
        (context7, {"libraryName": "parse", "query": "errors"}),
        (context7, {"libraryId": "/acme/parse", "query": "errors", "type": "txt"}),
    ]


async def test_libraries_may_come_as_a_bare_list(remote, service):
    service.reply = (200, [{**LIBRARY, "name": "Parse"}])
    assert "/acme/parse\nParse" in await remote().ok("library_search", **CALLS["library_search"])


@pytest.mark.parametrize("tool", CALLS)
async def test_missing_key_is_an_error_and_sends_nothing(remote, service, monkeypatch, tool):
    monkeypatch.delenv("JINA_API_KEY")
    monkeypatch.delenv("CONTEXT7_API_KEY")
    assert "_API_KEY" in await remote().error(tool, **CALLS[tool])
    assert service.requests == []


@pytest.mark.parametrize("tool", CALLS)
@pytest.mark.parametrize(
    ("status", "reply", "expected"),
    [
        (429, {"message": "Slow down."}, "rate limit"),
        (301, "", "moved"),
        (500, "<html>Oops</html>", "HTTP 500"),
        (200, "", "empty reply"),
        (200, "x" * 2_000_001, "over 2,000,000 bytes"),
    ],
    ids=["rate-limit", "redirect", "error-page", "empty", "oversized"],
)
async def test_service_fault_is_an_in_band_error(remote, service, tool, status, reply, expected):
    service.reply = (status, reply)
    assert expected in await remote().error(tool, **CALLS[tool])
    assert len(service.requests) == 1


@pytest.mark.parametrize(
    ("tool", "reply", "expected"),
    [
        ("web_search", {"data": []}, "found nothing"),
        ("web_search", "<html>", "unknown shape"),
        ("web_fetch", {"data": {"content": ""}}, "no readable text"),
        ("library_search", {"results": []}, "No library"),
    ],
)
async def test_reply_without_content_is_an_error(remote, service, tool, reply, expected):
    service.reply = (200, reply)
    assert expected in await remote().error(tool, **CALLS[tool])


async def test_a_reply_of_two_megabytes_is_taken(remote, service):
    service.reply = (200, "word " * 399_999 + "words")
    found = await remote().ok("library_docs", **CALLS["library_docs"])
    assert found.endswith("[cut: 2,000,000 characters in all]")


async def test_searches_give_ten_pages_or_five_libraries_at_most(remote, service):
    service.reply = (200, {"data": [HIT] * 11, "results": [LIBRARY] * 6})
    tools = remote()
    assert (await tools.ok("web_search", query="parser", limit=10)).count(PAGE) == 10
    assert "10" in await tools.error("web_search", query="parser", limit=11)
    assert (await tools.ok("library_search", **CALLS["library_search"])).count("/acme/") == 5


async def test_a_silent_service_is_given_thirty_seconds(granted, service, mock_clock):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        services = Services(jina_search_url=f"http://127.0.0.1:{silent.getsockname()[1]}")
        tools = granted("web_search", config=Config(services=services))
        async with skipping(mock_clock, 30):
            assert "within 30 seconds" in await tools.error("web_search", query="parser")


async def test_long_page_is_visibly_cut(remote, service):
    service.reply = (200, {"data": {"content": "word " * 100_000}})
    assert (await remote().ok("web_fetch", url=PAGE)).endswith("characters in all]")


async def test_no_credential_leaves_in_a_query_or_returns_in_an_error(remote, service):
    service.reply = (401, {"message": f"Unknown: {JINA_KEY}"})
    assert JINA_KEY not in await remote().error("web_search", query="why ghp" + "_" + "a1B2" * 9)
    assert service.requests[0][1]["q"] == "why [REDACTED]"


@pytest.mark.parametrize(
    "url", [f"{PAGE}?code=x", f"{PAGE}/x", PAGE[:-1], "https://agent.example/", "See", ""]
)
async def test_made_up_url_is_refused(remote, service, url):
    tools = remote(agent="I found https://agent.example/")
    assert "Only a URL from" in await tools.error("web_fetch", url=url)
    assert service.requests == []


@pytest.mark.parametrize("prompt", [f"({PAGE}).", f"[{PAGE}]({PAGE})", f"看看{PAGE}这个页面。"])
async def test_url_is_found_in_prose(remote, prompt):
    assert "# Steps" in await remote(prompt).ok("web_fetch", url=PAGE)


async def test_search_result_may_be_fetched_by_the_same_run_only(remote):
    tools = remote("No links here.")
    await tools.ok("web_search", query="parser")
    assert "# Steps" in await tools.ok("web_fetch", url=PAGE)
    assert "Only a URL from" in await remote("No links here.").error("web_fetch", url=PAGE)


def write_pdf(path, pages, password=None):
    def names(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    font = names(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    writer = PdfWriter()
    for lines in pages:
        page = writer.add_blank_page(612, 792)
        page[NameObject("/Resources")] = names(Font=names(F1=font))
        content = DecodedStreamObject()
        shown = " ".join(f"({line}) Tj T*" for line in lines)
        content.set_data(f"BT /F1 12 Tf 14 TL 72 720 Td {shown} ET".encode())
        page.replace_contents(content)
    if password:
        writer.encrypt(password)
    writer.write(path)


async def test_pdf_search_finds_a_phrase_and_its_page(granted, project):
    write_pdf(project / "spec.pdf", [["Preface"], ["Clients must re-", "try at most twice."]])
    tools = granted("pdf_search")
    found = await tools.ok("pdf_search", path="spec.pdf", query="MUST retry at most")
    assert found == "Page 2: Clients must re- try at most twice."
    near = await tools.ok("pdf_search", path="spec.pdf", query="twice clients")
    assert near.startswith("Page 2 (the words, but not the phrase)")
    assert "No page" in await tools.ok("pdf_search", path="spec.pdf", query="never")


async def test_pdf_that_cannot_be_searched_says_why(granted, project, put):
    write_pdf(project / "scan.pdf", [[]])
    write_pdf(project / "locked.pdf", [["Text"]], password="open")
    write_pdf(project.parent / "outside.pdf", [["Text"]])
    put({"broken.pdf": "%PDF-1.7 and nothing else"})
    tools = granted("pdf_search")
    assert "may be a scan" in await tools.ok("pdf_search", path="scan.pdf", query="text")
    assert "password" in await tools.error("pdf_search", path="locked.pdf", query="text")
    assert "not a readable PDF" in await tools.error("pdf_search", path="broken.pdf", query="text")
    assert "outside" in await tools.error("pdf_search", path="../outside.pdf", query="text")


async def test_pdf_search_stops_after_a_thousand_pages(granted, project):
    write_pdf(project / "long.pdf", [*[[]] * 999, ["Needle"], ["Needle"]])
    found = await granted("pdf_search").ok("pdf_search", path="long.pdf", query="needle")
    assert found == "Page 1000: Needle\n[Only the first 1000 pages were searched.]"


async def test_a_pdf_past_fifty_megabytes_is_refused(granted, put, project):
    put({"large.pdf": "%PDF-1.7"})
    os.truncate(project / "large.pdf", 50_000_001)
    refusal = await granted("pdf_search").error("pdf_search", path="large.pdf", query="text")
    assert "over 50,000,000 bytes" in refusal


async def test_pdf_search_is_given_thirty_seconds(granted, project, put, monkeypatch, mock_clock):
    write_pdf(project / "spec.pdf", [["Text"]])
    put({"pypdf.py": "import time; time.sleep(600)"})
    monkeypatch.setenv("PYTHONPATH", str(project))
    async with skipping(mock_clock, 30):
        refusal = await granted("pdf_search").error("pdf_search", path="spec.pdf", query="text")
    assert refusal == "[Stopped after 30 seconds.]"
