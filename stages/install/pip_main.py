"""pip's command line, which stops before a build whose requirements this environment lacks, and names them.

Without isolation, pip itself never asks a backend what it needs. A project's `setup_requires` would be left out without
a word, and with them its version or its extensions. Run as a script, in the environment.
"""

import json
import runpy
import sys
from contextlib import suppress
from typing import Any

MARK = "The build lacks: "


def _demand(project: Any, requirements: list[str]) -> None:
    from pip._internal.exceptions import InstallationError
    from pip._vendor.packaging.requirements import Requirement

    # setuptools has built wheels by itself since 70.1, and a machine without a network may have no `wheel`.
    needed = [text for text in requirements if Requirement(text).name != "wheel"]
    conflicting, missing = project.build_env.check_requirements(needed)
    if lacking := sorted({*missing, *(wanted for _, wanted in conflicting)}):
        raise InstallationError(MARK + json.dumps(lacking))


def _check_before_each_build() -> None:
    from pip._internal.req.req_install import InstallRequirement
    from pip._vendor.pyproject_hooks import quiet_subprocess_runner

    prepare_metadata = InstallRequirement.prepare_metadata

    def checked(project: Any, *args: Any, **kwargs: Any) -> None:
        _demand(project, project.pyproject_requires)
        asked = []
        # A backend that fails here fails again below, where pip shows its output.
        with suppress(Exception), project.pep517_backend.subprocess_runner(quiet_subprocess_runner):
            asked = project.pep517_backend.get_requires_for_build_wheel()
        _demand(project, asked)
        prepare_metadata(project, *args, **kwargs)

    InstallRequirement.prepare_metadata = checked  # type: ignore[method-assign,assignment]


if __name__ == "__main__":
    if "--no-build-isolation" in sys.argv:
        _check_before_each_build()
    runpy.run_module("pip", run_name="__main__", alter_sys=True)
