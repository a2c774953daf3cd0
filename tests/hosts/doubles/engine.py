"""The container routes of Docker's Engine API, for the real `docker` client to talk to."""

import base64
import io
import json
import re
import signal
import struct
import tarfile

from hosts.doubles.container import Container, Server


class Engine(Server):
    def __init__(self, folder, image):
        super().__init__()
        self.folder, self.image = folder, image
        self.created, self.started, self.removed = {}, {}, set()
        self.has_gpus = True

    def answer(self, request, method, path):
        path = re.sub(r"^/v[\d.]+", "", path)
        if path in ("/_ping", "/version"):
            return request.reply({"ApiVersion": "1.43"}, headers={"Api-Version": "1.43", "OSType": "linux"})
        if path == "/containers/create":
            (name,) = request.query["name"]
            self.created[name] = json.loads(request.body)
            return request.reply({"Id": name}, 201)
        if path == "/containers/json":
            (pattern,) = json.loads(request.query["filters"][0])["name"]
            names = [name for name in self.created.keys() - self.removed if re.search(pattern, f"/{name}")]
            return request.reply([{"Id": name, "Names": [f"/{name}"], **self._state(name)} for name in names])
        name, _, action = path.removeprefix("/containers/").partition("/")
        if name not in self.created or name in self.removed:
            return request.reply({"message": f"No such container: {name}"}, 404)
        return getattr(self, f"_{action or method.lower()}")(request, name)

    def _state(self, name):
        if not (container := self.started.get(name)):
            return {"State": "created", "Status": "Created"}
        if container.is_running:
            return {"State": "running", "Status": "Up 1 second"}
        return {"State": "exited", "Status": f"Exited ({container.process.returncode}) 1 second ago"}

    def _json(self, request, name):
        request.reply({"Id": name, "Config": {"Tty": False}, "State": {}})

    def _archive(self, request, name):
        path = self.folder / name / request.query["path"][0].lstrip("/")
        if request.command == "PUT":
            with tarfile.open(fileobj=io.BytesIO(request.body)) as archive:
                archive.extraction_filter = getattr(tarfile, "tar_filter", None)  # from Python 3.11.4
                archive.extractall(path)
            return request.reply()
        content = io.BytesIO()
        if request.command == "GET":
            with tarfile.open(fileobj=content, mode="w") as archive:
                archive.add(path, ".")
        stat = base64.b64encode(json.dumps({"name": ".", "mode": 1 << 31 | 0o755}).encode()).decode()
        return request.reply(content.getvalue(), headers={"X-Docker-Container-Path-Stat": stat})

    def _start(self, request, name):
        spec = self.created[name]
        if spec["HostConfig"]["DeviceRequests"] and not self.has_gpus:
            return request.reply({"message": 'could not select device driver "" with capabilities: [[gpu]]'}, 500)
        env = dict(variable.split("=", 1) for variable in spec["Env"] or [])
        for volume, target in (bind.split(":") for bind in spec["HostConfig"]["Binds"] or []):
            (self.folder / volume).mkdir(exist_ok=True)
            env = {key: str(self.folder / volume) if value == target else value for key, value in env.items()}
        self.started[name] = Container(self.image, self.folder / name, [*spec["Entrypoint"], *spec["Cmd"]], env)
        self.containers.append(self.started[name])
        return request.reply(status=204)

    def _logs(self, request, name):
        lines = [f"{line}\n".encode() for line in (self.started[name].lines if name in self.started else [])]
        request.reply(b"".join(struct.pack(">BxxxI", 1, len(line)) + line for line in lines))

    def _stop(self, request, name):
        self.started[name].stop(signal.SIGTERM)
        request.reply(status=204)

    def _delete(self, request, name):
        self.removed.add(name)
        request.reply(status=204)
