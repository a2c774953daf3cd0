"""The steps of the `install` stage: fetch, reuse or build an environment, and prove it."""

import json
import os
import shutil
from collections.abc import Iterable
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

from jobrunner.api import Context, Failed
from jobrunner.base import digests, machine
from jobrunner.sources import environments, fetching, git, pip_settings, web
from jobrunner.sources.upstream import Upstream, parse

from . import Params, inputs, lock, proof
from .building import UNKNOWN_VERSION, Builder
from .environment import Environment


def install(params: Params, ctx: Context) -> None:
    request = json.loads(os.environ["JOBRUNNER_SOURCE"])
    upstream = parse(params.upstream, Path.cwd()) if params.upstream else Upstream(**request["upstream"])
    ctx.plan("import")
    ctx.progress(doing="fetching")
    fetched = fetching.fetch(upstream, ctx)
    git.refresh_history(upstream)
    wheels = [path for location in params.wheels for path in fetching.prebuilt_wheels(location, ctx)]
    key = {
        # Two repositories may have the same files and other tags.
        "upstream": [fetched.identity, web.without_credentials(upstream.spec), upstream.extras],
        "params": {**asdict(params), "lock": list(map(str, lock.read(params.lock))) if params.lock else None},
        "wheels": [[str(wheel), digests.of_file(wheel)] for wheel in wheels],
        # Another job's `./dep` is another folder.
        "folder": os.getcwd() if any(map(inputs.is_relative_path, params.requirements)) else None,
        "host": request["host"],
        "variables": [request.get("env"), inputs.build_variables()],
        "pip": [pip_settings.deciding(), list(map(str, pip_settings.local_paths("find-links", "constraint")))],
    }

    def build(folder: Path) -> environments.Built:
        return _build(Environment(folder), upstream, fetched, wheels, params, ctx)

    folder, facts, reused = environments.reuse_or_build(digests.of_value(key), build)
    environment = Environment(folder)
    for name in (lock.HASHED, lock.UNHASHED):
        if (folder / name).exists():
            shutil.copyfile(folder / name, ctx.out / name)
    ctx.info("reused", reused)
    if local := facts.pop("local_requirements"):
        ctx.info("local_requirements", local)
    for note in facts.pop("notes"):
        ctx.note(note)
    if fetched.note:
        ctx.note(fetched.note)
    if facts["version"].startswith(UNKNOWN_VERSION):
        ctx.note(f"the upstream takes its version from git tags, and none was found, so it is {facts['version']}")
    # Before the proofs, so that the next stages can start their imports meanwhile.
    ctx.info("environment", {**facts, "sha": fetched.sha, "folder": str(folder), "host": request["host"]})
    ctx.progress(doing="importing")
    proof.check_imports(environment, params.imports or proof.main_modules(facts["name"], facts["modules"]), ctx)
    proof.check_files(environment, facts["name"], ctx)
    ctx.info("packages", environment.versions())
    ctx.info("summary", f"{facts['name']} {facts['version']}{', from the cache' if reused else ''}")


def _build(
    environment: Environment,
    upstream: Upstream,
    fetched: fetching.Fetched,
    prebuilt: list[Path],
    params: Params,
    ctx: Context,
) -> environments.Built:
    fetching.unpack(fetched.source, environment.source, upstream.subdirectory)
    digest = digests.of_tree(environment.source)
    if params.digest and digest != params.digest:
        raise Failed(f"the source tree's digest is {digest}, but the job expects {params.digest}")
    environment.create()
    if fetched.wheel is None and not params.source_builds:
        raise Failed(f"{upstream.spec} has no wheel for this machine, and the job forbids source builds")

    # Digests are taken before the build where they can be, so that an edit made during it counts as a change.
    local = _digests(path for path in prebuilt if not path.is_relative_to(machine.cache_folder()))
    local |= _digests(pip_settings.local_paths("constraint", "build-constraint"))
    ctx.progress(doing="building")
    builder = Builder(environment.folder)
    wheel = fetched.wheel or builder.upstream(
        environment.source, git.history_of(upstream, environment.source), fetched.sha
    )
    wheels, requirements, projects = list(prebuilt), [], []
    for requirement in params.requirements:
        if project := inputs.local_project(requirement):
            local |= _digests([project.folder])
            projects.append(str(project.folder))
            wheels.append(builder.requirement(project.folder))
            requirement = f"{wheels[-1]}{project.extras}"
        requirements.append(requirement)

    ctx.progress(doing="installing")
    distribution = environment.install_alone(wheel, wheels)
    archives = [*map(lock.of_wheel, prebuilt), *_pin_of_upstream(upstream, fetched, distribution)]
    options, notes = [] if params.source_builds else ["--only-binary=:all:"], []
    if params.lock:
        notes = lock.install(environment, lock.read(params.lock), archives, requirements, options)
    elif distribution.requires or wheels or requirements:
        with_extras = f"{wheel}[{upstream.extras}]" if upstream.extras else str(wheel)
        environment.add(*options, with_extras, *map(str, wheels), *requirements)
    given_to_pip = {os.path.abspath(path) for path in (wheel, *wheels)}
    for report in builder.reports + environment.reports:
        local |= _digests(set(inputs.installed_from(report)) - given_to_pip)
    installed = [f"{distribution.name}[{upstream.extras}]", *environment.versions(), *params.requirements]
    of_host = inputs.host_packages(installed, environment.packages)
    shared = _digests(file for each in of_host for file in inputs.metadata_files(each))
    pins = [*lock.of_machine(of_host), *lock.of_reports(environment), *archives]
    lock.write(pins, f"{distribution.name} {distribution.version}, whose source tree is {digest}", environment.folder)
    items = (item for report in environment.reports for item in report["install"])
    requested = set(filter(None, map(inputs.requested_path, items))) - given_to_pip

    finished_wheels = [digests.of_file(path) for path in (fetched.wheel, *prebuilt) if path]
    facts = {
        "name": distribution.name,
        "version": distribution.version,
        "digest": digest,
        # It holds no paths, so it is the same wherever the same things are installed.
        "identity": digests.of_value([digest, environment.versions(), finished_wheels, sorted(local.values())]),
        "wheel": wheel.name,
        "wheel_sha256": digests.of_file(wheel),
        "modules": proof.top_level_modules(distribution),
        "requires": [*(distribution.requires or []), *params.requirements],
        "local_requirements": {path: local[path] for path in (*projects, *requested)},
        "notes": notes,
    }
    return environments.Built(facts, local | shared | builder.histories)


def _pin_of_upstream(upstream: Upstream, fetched: fetching.Fetched, installed: metadata.Distribution) -> list[lock.Pin]:
    """None for one that was built from a commit, an address or a folder, which the job itself pins."""
    archive = fetched.wheel or (fetched.source if upstream.kind == "index" else None)
    if archive is None:
        return []
    pin = lock.of_archive(installed.name, installed.version, archive)
    return [lock.for_other_machines(pin, archive.name) if upstream.kind == "index" else pin]


def _digests(locations: Iterable[str | Path]) -> dict[str, str]:
    return {str(location): environments.digest_of_input(str(location)) for location in locations}
