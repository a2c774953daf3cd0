"""An HTTP server on loopback that gives scripted replies."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


@dataclass
class Reply:
    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: bool = False


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(self.path.partition("?")[0])
        self.server.seen.append((self.command, path, dict(self.headers)))
        script = self.server.routes.get((self.command, path)) or self.server.routes.get(path) or [Reply(status=404)]
        if self.server.authorization not in (None, self.headers.get("Authorization")):
            script = [Reply(status=401, headers={"WWW-Authenticate": 'Basic realm="index"'})]
        reply = script.pop(0) if len(script) > 1 else script[0]
        body, status = reply.body, reply.status
        if status == 200 and (wanted := self.headers.get("Range")):
            body, status = body[int(wanted.removeprefix("bytes=").partition("-")[0]) :], 206
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if reply.cut else body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    """`routes[path]` or `routes[method, path]` lists the replies in order; the last one repeats.

    Once `authorization` is set, a request without that header gets 401.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.routes, server.seen, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        server.authorization = None
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
