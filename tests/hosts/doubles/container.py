"""A process with nothing of the test's environment, on a Python that has never heard of jobrunner."""

import http.server
import json
import os
import signal
import subprocess
import sys
import sysconfig
import threading
import venv
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit


def make_image(folder):
    """This environment's packages, without jobrunner."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    outer = [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    for path in (path for entry in [sysconfig.get_path("purelib"), *outer] for path in Path(entry).glob("*")):
        if "jobrunner" not in path.name and path.suffix != ".pth" and not (packages / path.name).exists():
            (packages / path.name).symlink_to(path)
    return folder


class Container:
    """`root` stands for `/` in the command's words."""

    def __init__(self, image, root, command, env):
        self.root, self.lines = root, []
        for name in ("home", "tmp"):
            (root / name).mkdir(parents=True)
        self.process = subprocess.Popen(
            [f"{root}{word}" if word.startswith("/") else word for word in command],
            cwd=root,
            env={
                "PATH": f"{image}/bin:{os.defpath}",
                "HOME": str(root / "home"),
                "TMPDIR": str(root / "tmp"),
                "PIP_NO_INDEX": "1",
                "PIP_CONFIG_FILE": os.devnull,
                "HF_ENDPOINT": "http://127.0.0.1:9",
                **env,
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                self.lines.append(line.removesuffix("\n"))
        self.process.wait()

    @property
    def is_running(self):
        return self._reader.is_alive()

    def stop(self, number=signal.SIGKILL):
        self.process.send_signal(number)
        self._reader.join(60)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle_one(self):
        url = urlsplit(self.path)
        self.query = parse_qs(url.query)
        self.body = self._read_body()
        with self.server.owner.lock:
            self.server.owner.answer(self, self.command, unquote(url.path))

    do_GET = do_POST = do_PUT = do_HEAD = do_DELETE = handle_one

    def _read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while length := int(self.rfile.readline(), 16):
            body += self.rfile.read(length + 2)[:-2]
        self.rfile.readline()
        return body

    def reply(self, content=b"", status=200, headers=None, cut=False):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if cut else body)
        self.close_connection |= cut

    def log_message(self, *_):
        pass


class Server:
    def __init__(self):
        self.lock = threading.RLock()
        self.containers = []
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.owner = self
        self.address = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        for container in self.containers:
            container.stop()
