"""The Jobs and bucket routes of the Hugging Face Hub. Transfers use hf_xet's store on the local disk."""

import json
import re
import shutil
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass

import hf_xet

from hosts.doubles.container import Container, Server

TOKEN = "hf_the_users_own_token"
_PRICES = {"cpu-basic": 167, "h200": 83333}


@dataclass
class Job:
    id: str
    spec: dict
    namespace: str = "ada"
    polls: int = 0
    container: Container | None = None
    verdict: dict | None = None
    has_flushed: bool = False
    #: The log of a job that did not run in this test.
    earlier_log: Sequence[str] = ()


class Hub(Server):
    def __init__(self, folder, image):
        super().__init__()
        self.folder, self.image, self.url = folder, image, f"http://{self.address}"
        self.jobs, self.files = [], {}
        self.is_private, self.refusal, self.loses_answers = True, None, False
        self.scheduling_polls = self.cut_logs = self.outages = self.quota = 0
        #: Which of the files written to a mount ever reach the bucket.
        self.lands = lambda name: True
        self.image_env = {}

    def _xet(self):
        return {"casUrl": f"local://{self.folder}/cas", "accessToken": "xet", "exp": int(time.time()) + 3600}

    def _session_options(self):
        xet = self._xet()
        return {"endpoint": xet["casUrl"], "token": xet["accessToken"], "token_expiry_unix_secs": xet["exp"]}

    def store(self, files):
        with hf_xet.XetSession().new_upload_commit(**self._session_options()) as commit:
            handles = {name: commit.start_upload_bytes(content) for name, content in files.items()}
        for name, handle in handles.items():
            self.files[name] = (handle.result().xet_info.hash, handle.result().xet_info.file_size)

    def _mount(self, prefix, target):
        names = [name for name in self.files if name.startswith(f"{prefix}/")]
        assert names, "a job fails on a folder that is not in the bucket"
        target.mkdir(parents=True)
        with hf_xet.XetSession().new_file_download_group(**self._session_options()) as group:
            for name in names:
                if self.files[name][1] != 0:
                    group.start_download_file(
                        hf_xet.XetFileInfo(*self.files[name]), str(target / name[len(prefix) + 1 :])
                    )

    def _status(self, job):
        if not job.container and not job.verdict and job.polls > self.scheduling_polls:
            for volume in job.spec["volumes"]:
                self._mount(volume["path"], self.folder / job.id / volume["mountPath"][1:])
            env = self.image_env | job.spec["environment"] | job.spec.get("secrets", {})
            job.container = Container(self.image, self.folder / job.id, job.spec["command"], env)
            self.containers.append(job.container)
        if not job.container:
            return job.verdict or {"stage": "SCHEDULING"}
        if job.container.is_running:
            return {"stage": "RUNNING"}
        if not job.has_flushed:
            job.has_flushed = True
            for volume in (volume for volume in job.spec["volumes"] if not volume["readOnly"]):
                mount = job.container.root / volume["mountPath"][1:]
                names = [path.relative_to(mount).as_posix() for path in mount.rglob("*") if path.is_file()]
                self.store({f"{volume['path']}/{n}": (mount / n).read_bytes() for n in names if self.lands(n)})
            shutil.rmtree(job.container.root)
        code = job.container.process.returncode
        return job.verdict or ({"stage": "ERROR", "message": f"exit code {code}"} if code else {"stage": "COMPLETED"})

    def time_out(self, job):
        """With no grace: the service promises none."""
        with self.lock:
            job.verdict = {"stage": "ERROR", "message": "Job timeout"}
            job.container.stop()

    def _described(self, job):
        owner = {"id": "1", "name": job.namespace, "type": "user" if job.namespace == "ada" else "org"}
        return {"id": job.id, "owner": owner, "labels": job.spec["labels"], "status": self._status(job)}

    def answer(self, request, method, path):
        if path == "/api/jobs/hardware":
            return request.reply(
                [
                    {"name": name, "prettyName": name, "cpu": "2", "ram": "16 GB", "unitLabel": "minute"}
                    | {"unitCostMicroUSD": price, "unitCostUSD": price / 1e6}
                    for name, price in _PRICES.items()
                ]
            )
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return request.reply({"error": "Invalid credentials"}, 401)
        if path == "/api/whoami-v2":
            return request.reply({"name": "ada", "orgs": [{"name": "lab"}]})
        if path.removeprefix("/api").split("/")[2] not in ("ada", "lab"):
            return request.reply({"error": "You don't have the rights to do this under that namespace"}, 403)
        if found := re.fullmatch(r"/api/jobs/(\w+)(?:/(\w+))?(?:/(\w+))?", path):
            return self._answer_job(request, method, *found.groups())
        if found := re.fullmatch(r"(?:/api)?/buckets/(\w+/[\w-]+)/?([\w-]*)/?(.*)", path):
            return self._answer_bucket(request, method, *found.groups())
        return request.reply({"error": f"no route {path}"}, 404)

    def _answer_job(self, request, method, namespace, job_id, action):
        if not job_id and method == "POST":
            if self.refusal and len(self.jobs) >= self.quota:
                return request.reply({"error": self.refusal[1]}, self.refusal[0])
            self.jobs.append(job := Job(f"job{len(self.jobs)}", json.loads(request.body), namespace))
            return request.reply(self._described(job), cut=self.loses_answers)
        jobs = {job.id: job for job in self.jobs if job.namespace == namespace}
        if not job_id:
            return request.reply([self._described(job) for job in jobs.values()])
        if job_id not in jobs:
            return request.reply({"error": "Job not found"}, 404)
        job = jobs[job_id]
        if action == "logs":
            lines = ["===== Job started =====", *(job.container.lines if job.container else job.earlier_log)]
            events = (json.dumps({"data": line, "timestamp": "2020-01-01T00:00:00.000Z"}) for line in lines)
            cut = self.cut_logs > 0 and len(lines) > 2
            self.cut_logs -= cut
            return request.reply("".join(f"data: {event}\n\n" for event in events).encode(), cut=cut)
        if action == "cancel":
            job.verdict = {"stage": "CANCELED"}
            if job.container:
                job.container.stop(signal.SIGTERM)
        elif self.outages and job.container:
            self.outages -= 1
            return request.reply({"error": "Bad gateway"}, 502)
        job.polls += 1
        return request.reply(self._described(job))

    def _answer_bucket(self, request, method, bucket, action, rest):
        if not action:
            facts = {"id": bucket, "private": self.is_private, "size": 0, "totalFiles": 0}
            return request.reply(facts | {"url": f"{self.url}/buckets/{bucket}", "createdAt": "2020-01-01T00:00:00Z"})
        if action.startswith("xet-"):
            return request.reply(self._xet())
        if action == "batch":
            for added in map(json.loads, request.body.splitlines()):
                self.files[added["path"]] = (added["xetHash"], 0 if added["path"].endswith(".keep") else None)
            return request.reply({})
        if action == "tree":
            files = [(name, *facts) for name, facts in self.files.items() if name.startswith(rest)]
            return request.reply([{"type": "file", "path": n, "xetHash": h, "size": size} for n, h, size in files])
        route = f"{self.url}/api/buckets/{bucket}/xet-read-token"
        digest, size = self.files[rest]
        return request.reply(headers={"X-Xet-Hash": digest, "X-Xet-Refresh-Route": route, "X-Linked-Size": size})
