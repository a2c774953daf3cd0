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
    """Machine code runs on later cards of its generation, PTX on any later card, and an `a` build on its own alone."""
    for target in built_for:
        if found := re.fullmatch(r"(sm|compute)_(\d+)(\d)([af]?)", target):
            built = (int(found[2]), int(found[3]))
            portable = found[1] == "compute" and not found[4]
            if built == capability or (
                built < capability and found[4] != "a" and (portable or built[0] == capability[0])
            ):
                return None
    return (
        f"this torch has no code for sm_{capability[0]}{capability[1]}, only for {', '.join(built_for)}; "
        "install a build that has"
    )
