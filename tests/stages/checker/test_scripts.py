import subprocess
import sys

from jobrunner.stages.checker.faults import scripts


def test_a_file_is_found_though_an_installed_package_has_its_name(tmp_path):
    (file := tmp_path / "pytest.py").write_text("def mine(): return 7")
    lines = [line for line in scripts.opening("A fault", {"candidate": f"{file}:mine"}) if line != "import torch"]
    script = "\n".join([*lines, "sys.exit(candidate())"])
    assert subprocess.run([sys.executable, "-P", "-c", script]).returncode == 7
