import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jobrunner.api import Context, Failed
from jobrunner.base import digests
from jobrunner.sources.upstream import Upstream

from . import Params, cache, proof, sources
from .environment import Environment


def install(params: Params, ctx: Context) -> None:
    request = json.loads(os.environ["JOBRUNNER_SOURCE"])
    upstream = Upstream(**request["upstream"])
    ctx.progress(doing="fetching")
    fetched = sources.fetch(upstream, ctx)
    wheels = [path for location in params.wheels for path in sources.prebuilt_wheels(location, ctx)]
    key = digests.of_value(
        [
            fetched.identity,
            upstream.subdirectory,
            upstream.extras,
            asdict(params),
            request["host"],
            list(map(digests.of_file, wheels)),
        ]
    )

    def build(folder: Path) -> dict[str, Any]:
        return _build(Environment(folder), upstream, fetched, wheels, params, ctx)

    folder, facts, reused = cache.environment(key, build, lambda folder: Environment(folder).state())
    environment = Environment(folder)
    ctx.info("reused", reused)
    if fetched.note:
        ctx.note(fetched.note)
    ctx.progress(doing="importing")
    proof.check_imports(environment, params.imports or proof.main_modules(facts["name"], facts["modules"]), ctx)
    proof.check_files(environment, facts["name"], ctx)
    ctx.info("packages", environment.versions())
    ctx.info("environment", {**facts, "sha": fetched.sha, "folder": str(folder), "host": request["host"]})
    ctx.info("summary", f"{facts['name']} {facts['version']}{', from the cache' if reused else ''}")


def _build(
    environment: Environment,
    upstream: Upstream,
    fetched: sources.Fetched,
    wheels: list[Path],
    params: Params,
    ctx: Context,
) -> dict[str, Any]:
    sources.unpack(fetched.source, environment.source, upstream.subdirectory)
    digest = digests.of_tree(environment.source)
    if params.digest and digest != params.digest:
        raise Failed(f"the source tree's digest is {digest}, but the job expects {params.digest}")
    environment.create()
    if fetched.wheel is None and not params.source_builds:
        raise Failed(f"{upstream.spec} has no wheel for this machine, and the job forbids source builds")
    ctx.progress(doing="building")
    wheel = fetched.wheel or environment.build_wheel(fetched.sha)
    ctx.progress(doing="installing")
    distribution = environment.install(
        wheel, upstream.extras, [*map(str, wheels), *params.requirements], params.source_builds
    )
    return {
        "name": distribution.name,
        "version": distribution.version,
        "digest": digest,
        "wheel": wheel.name,
        "wheel_sha256": digests.of_file(wheel),
        "modules": proof.top_level_modules(distribution),
        "requires": [*(distribution.requires or []), *params.requirements],
    }
