"""The probe's start in a Python process: seeding it, and waiting for it to import torch."""

import pickle
import random
from pathlib import Path
from types import ModuleType

from ...internals.imports import after_import
from ..plan import SEED


def start(plan_file: str) -> None:
    if not Path(plan_file).exists():  # a process that has outlived its run
        return
    random.seed(SEED)
    after_import("numpy.random", _seed_numpy)

    def watch(_: ModuleType) -> None:
        from .script import Script

        Script(pickle.loads(Path(plan_file).read_bytes())).watch()

    after_import("torch", watch)


def _seed_numpy(numpy_random: ModuleType) -> None:
    numpy_random.seed(SEED)
    # A generator that is given no seed asks this for one.
    numpy_random.bit_generator.randbits = random.Random(SEED).getrandbits
