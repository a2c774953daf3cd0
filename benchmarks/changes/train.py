"""Trains the architecture that is its argument, with the change that CHANGE names, if any. It sets no seed."""

import os
import sys

from .catalog import CHANGES
from .models import ARCHITECTURES

training = ARCHITECTURES[sys.argv[1]]()
if os.environ["CHANGE"] != "none":
    CHANGES[os.environ["CHANGE"]].edit(training)
training.run()
