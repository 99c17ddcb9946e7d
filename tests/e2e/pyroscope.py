"""A stand-in for Pyroscope's /ingest on loopback. It enforces that server's default rules, and fails on request."""
import contextlib
import http.server
import re
import ssl
import threading
import time
import urllib.parse
from typing import NamedTuple

from pprof_file import Profile

HANG, CLOSE = "hang", "close"


class Request(NamedTuple):
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes
    at: float


def check(request: Request) -> Profile:
    assert request.path.endswith("/ingest") and request.query["format"] == "pprof"
    name = re.fullmatch(r"[\w.\-/]+\{((?:[\w.]+=[^,{}]+,?)*)\}", request.query["name"], re.ASCII)
    profile = Profile(request.body)
    assert name and name[1].count("=") + max((len(sample.labels) for sample in profile.samples), default=0) < 30
    assert profile.types == ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"]
    assert len(profile.samples) <= 16000 and profile.size <= 2 << 20
    assert all(len(sample.stack) <= 1000 and min(sample.values.values()) >= 0 for sample in profile.samples)
    start, until = int(request.query["from"]), int(request.query["until"])
    assert time.time() - 3600 < start <= until < time.time() + 600
    assert (profile.time_ms // 1000, (profile.time_ms + profile.duration_ms) // 1000) == (start, until)
    return profile


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: "Pyroscope"

    def do_POST(self) -> None:
        url = urllib.parse.urlsplit(self.path)
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(url.path, dict(urllib.parse.parse_qsl(url.query)), dict(self.headers), body, time.monotonic())
        self.server.requests.append(request)
        answer = self.server.answers.pop(0) if self.server.answers else self.server.usual_answer
        if answer == HANG:
            self.server.is_ending.wait()
        if answer in (HANG, CLOSE):
            self.close_connection = True
            return
        status, text, headers = answer if isinstance(answer, tuple) else (answer, "", {})
        if status == 200:
            self.server.profiles.append(check(request))
        self.send_response(status)
        for name, value in {"Content-Length": str(len(text)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: object) -> None:
        pass


class Pyroscope(http.server.ThreadingHTTPServer):
    """Gives the answers in turn, and then the usual one. Each is HANG, CLOSE, a status, or (status, text, headers).

    Its port refuses connections until it is entered.
    """

    def __init__(self, *answers: object, usual_answer: object = 200, certificate: str | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.answers, self.usual_answer = list(answers), usual_answer
        self.requests: list[Request] = []
        self.profiles: list[Profile] = []
        self.faults: list[AssertionError] = []
        self.is_ending = threading.Event()
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_address[1]}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def server_bind(self) -> None:
        """That of HTTPServer would look up the host's name."""
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def finish_request(self, *arguments: object) -> None:
        try:
            with contextlib.suppress(OSError):
                super().finish_request(*arguments)
        except AssertionError as fault:
            self.faults.append(fault)

    def __enter__(self) -> "Pyroscope":
        self.server_activate()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.is_ending.set()
        self.shutdown()
        self.server_close()
        if self.faults:
            raise self.faults[0]

    def total(self, value: str, function: str | None = None, **labels: str) -> int:
        return sum(profile.total(value, function, **labels) for profile in self.profiles)

    def latest(self, value: str, function: str | None = None) -> int | None:
        return self.profiles[-1].total(value, function) if self.profiles else None
