"""The real `shadowd ui`, on a port of its own."""

import http.client
import subprocess
import sys
import tempfile
from urllib.parse import parse_qs, urlencode, urlsplit


class Dashboard:
    def __init__(self, home, port=0, options=("--no-open",), env=None):
        command = [sys.executable, "-m", "shadowd", "ui", "--port", str(port), *options]
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, "--home", str(home)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            env=env,
            text=True,
        )
        self.link = self.process.stdout.readline().strip()
        assert self.link, self.stderr
        parts = urlsplit(self.link)
        self.port, self.origin = parts.port, f"http://{parts.netloc}"
        (self.token,) = parse_qs(parts.query)["token"]

    def url(self, path="/", **query):
        return f"{self.origin}{path}?{urlencode({'token': self.token, **query})}"

    def request(self, path, form=None, headers=None, **query):
        """The status, the text and the headers. With a form it posts, as the page does."""
        method, sent = ("GET", {}) if form is None else ("POST", {"Origin": self.origin})
        sent = {name: value for name, value in (sent | (headers or {})).items() if value}
        body = None if form is None else urlencode(form, doseq=True)
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request(
                method, self.url(path, **query).removeprefix(self.origin), body, sent
            )
            response = connection.getresponse()
            return response.status, response.read().decode(), response.headers
        finally:
            connection.close()

    @property
    def stderr(self):
        self._stderr.seek(0)
        return self._stderr.read().decode(errors="replace")

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process, self._stderr:
            self.stop()
            assert "Traceback" not in self.stderr, self.stderr
