import subprocess
import sys

SCRIPT = """
import importlib.util, os, pathlib, sys, time
from jobrunner.stages.scan.workloads import shared_bytecode as shared

folder = pathlib.Path(sys.argv[1], "site-packages")
sys.path.insert(0, str(folder))
sys.pycache_prefix, sys.dont_write_bytecode = str(folder.parent / "cache"), False
locks = os.open(folder.parent / "lock", os.O_WRONLY | os.O_CREAT)
with shared._claim(locks, str(folder / "wanted.py")):  # as a process does that is compiling it
    if not os.fork():
        shared.share(folder.parent / "lock")
        import wanted
        print(wanted.VALUE, "neighbour" in sys.modules, flush=True)
        os._exit(0)
    while not shared._is_compiled(str(folder / "neighbour.py")):
        time.sleep(0.01)
os.wait()
"""


def test_a_process_compiles_a_neighbour_while_it_waits_and_imports_only_its_own(tmp_path):
    (tmp_path / "site-packages").mkdir()
    for name, text in {"wanted": "VALUE = 7", "neighbour": "raise SystemExit", "broken": "("}.items():
        (tmp_path / "site-packages" / f"{name}.py").write_text(text)
    assert subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path], text=True, timeout=60) == "7 False\n"
