import os
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def in_the_checkout(*args):
    """With the dependencies, and without the hook of the editable install."""
    packages = os.pathsep.join(entry for entry in sys.path if entry.endswith("-packages"))
    env = os.environ | {"PYTHONPATH": packages}
    return subprocess.run([sys.executable, "-S", *args], cwd=CHECKOUT, env=env, capture_output=True, text=True)


def test_the_command_of_a_checkout_that_is_not_installed_says_so():
    done = in_the_checkout("-m", "jobrunner", "check", "flashadamw-cpu")
    assert done.returncode == 2
    assert "pip install -e ." in done.stderr and "Traceback" not in done.stderr


def test_importing_the_checker_from_it_names_the_cause():
    done = in_the_checkout("-c", "import jobrunner.testing")
    assert f"the checkout {CHECKOUT}, which is not installed" in done.stderr.splitlines()[-1]
