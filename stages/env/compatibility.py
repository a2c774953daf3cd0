"""Whether torch's build, the driver, nvcc and the card fit together. Pure: each returns the remedy, or None."""

import re


def _major(version: str) -> int:
    return int(version.partition(".")[0])


def driver(torch_cuda: str, driver_cuda: str) -> str | None:
    """CUDA promises compatibility within a major version."""
    if _major(driver_cuda) >= _major(torch_cuda):
        return None
    return (
        f"torch is built for CUDA {torch_cuda}, but the driver supports {driver_cuda}; "
        f"upgrade the driver, or install a torch built for CUDA {_major(driver_cuda)}"
    )


def nvcc(torch_cuda: str, nvcc_cuda: str | None) -> str | None:
    if nvcc_cuda is None:
        return f"nvcc is not on PATH; install the CUDA {torch_cuda} toolkit, or use a -devel image"
    if _major(nvcc_cuda) == _major(torch_cuda):
        return None
    return f"nvcc is CUDA {nvcc_cuda}, so extensions will not build for this torch; install the {torch_cuda} toolkit"


def architecture(capability: tuple[int, int], built_for: list[str]) -> str | None:
    if any(_runs_on(target, capability) for target in built_for):
        return None
    return (
        f"this torch has no code for sm_{capability[0]}{capability[1]}, only for {', '.join(built_for)}; "
        "install a build that has"
    )


def _runs_on(target: str, capability: tuple[int, int]) -> bool:
    found = re.fullmatch(r"(sm|compute)_(\d+)(\d)([af]?)", target)
    if not found:
        return False
    kind, major, minor, suffix = found.groups()
    built = (int(major), int(minor))
    if suffix == "a":  # it uses features of this one card
        return built == capability
    if kind == "compute" and not suffix:  # PTX, which the driver compiles for any later card
        return built <= capability
    return built <= capability and built[0] == capability[0]
