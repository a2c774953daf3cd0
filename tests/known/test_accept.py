"""`jobrunner accept`, and the file that it writes, as a gate."""

import pytest
import torch

from jobrunner.testing import check_optimizer
from support.kernel_audits import quick

STAGE = """
    import json, pathlib
    def run(params, ctx):
        ctx.check("always", True)
        for name, error in json.loads(pathlib.Path("errors.json").read_text()).items():
            ctx.check(name, error == 0, f"off by {error} in {ctx.out}", error=error)
"""


@pytest.fixture
def gate(ws):
    ws.write("stage.py", STAGE)
    ws.job({"name": "sums", "uses": "stage.py"})

    def run(errors, *options):
        ws.write("errors.json", errors)
        return ws.run(*options)

    return run


def test_only_new_or_grown_faults_fail(ws, gate):
    assert gate('{"left": 0.01, "right": 0}') == 1
    assert ws.output.count("jobrunner accept out") == 1 and "reason:" not in ws.output
    assert ws.cli("accept", "out") == 0
    written = (ws.folder / "known.yaml").read_text()
    assert "error: 0.02" in written and str(ws.folder) not in written

    assert gate('{"left": 0.015, "right": 0}', "--known", "known.yaml") == 0
    assert gate('{"left": 0.01, "right": 0.001}', "--known", "known.yaml") == 1
    assert gate('{"left": 0.03, "right": 0}', "--known", "known.yaml") == 1
    assert "has grown: in left, result is 3% off, and 2% is accepted" in ws.output


def test_accepting_again_keeps_the_authors_words_and_drops_what_is_fixed(ws, gate):
    gate('{"left": 0.01, "right": 0.01}')
    ws.write(
        "known.yaml",
        """\
        # Ask the kernel team before you edit.
        other_job:
          x: not ours
        sums:
          left: {reason: summed in bf16, outcome: wrong, tensor: result, error: 0.1%}
          always: {reason: long gone}
          absent: did not run here
        """,
    )
    assert ws.cli("accept", "out") == 0
    assert "1 added, 1 given a larger error, 1 removed as fixed" in ws.output
    written = (ws.folder / "known.yaml").read_text()
    assert all(words in written for words in ("# Ask the kernel", "not ours", "summed in bf16", "did not run here"))
    assert "long gone" not in written
    assert ws.run("--known", "known.yaml") == 0
    assert ws.cli("accept", "out") == 0 and "no change" in ws.output
    assert (ws.folder / "known.yaml").read_text() == written


@pytest.mark.parametrize("content", ["# Ask first.\n", "other: &shared {always: old}  # Ask first.\nsums: *shared\n"])
def test_a_file_of_comments_or_anchors_loses_nothing(ws, gate, content):
    gate('{"left": 0.01}')
    ws.write("known.yaml", content)
    assert ws.cli("accept", "out") == 0 and ws.run("--known", "known.yaml") == 0
    written = (ws.folder / "known.yaml").read_text()
    assert "# Ask first." in written and ("old" in written) == ("old" in content)


def test_one_fault_can_be_accepted_and_the_job_can_name_the_file(ws, gate):
    gate('{"left": 0.01, "right": 0.01}')
    assert ws.cli("accept", "out", "--fault", "3") == 2 and "the run has 2 faults" in ws.output
    assert ws.cli("accept", "out", "--fault", "2", "-o", "ci/faults.yaml") == 0
    ws.job({"name": "sums", "uses": "stage.py"}, known="ci/faults.yaml")
    assert ws.run() == 1
    assert [bool(fault["known"]) for fault in ws.record("sums")["faults"]] == [False, True]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "there is no file"),
        ("name: demo\nstages: []\n", "not a file of known faults"),
        ("sums:\n  left: {reason: why, eror: 1}\n", "known.yaml:2: sums.left.eror: unknown key; did you mean 'error'"),
        ("sums:\n  left: {reason: why, error: much}\n", "'much' is not a relative error"),
    ],
)
def test_a_bad_file_is_named_and_never_overwritten(ws, gate, content, words):
    gate('{"left": 0.01}')
    if content:
        ws.write("known.yaml", content)
        assert ws.cli("accept", "out") == 2 and words in ws.output
        assert (ws.folder / "known.yaml").read_text() == content
    assert ws.run("--known", "known.yaml") == 2 and words in ws.output


def test_what_no_entry_can_accept_is_said(ws):
    ws.job({"name": "script", "run": "exit 7"})
    ws.run()
    assert ws.cli("accept", "out") == 0 and "No entry can accept this: script is failed: exit code 7" in ws.output
    assert ws.run("--known", "known.yaml") == 1


def test_failing_tests_are_accepted_by_name_and_message(ws):
    tests = "import pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_f(n): {}\ndef test_g(): {}\n"
    ws.job({"name": "pytest"})
    ws.write("test_a.py", tests.format("raise KeyError(n)", "pass"))
    ws.run()
    assert ws.cli("accept", "out") == 0 and ws.run("--known", "known.yaml") == 0
    for bodies in (("raise OSError(n)", "pass"), ("raise KeyError(n)", "raise KeyError(1)")):
        ws.write("test_a.py", tests.format(*bodies))
        assert ws.run("--known", "known.yaml") == 1


def test_a_check_from_python_accepts_and_reads_the_same_file(tmp_path):
    def audit(factor, **keys):
        def gelu(x):
            return factor * torch.nn.functional.gelu(x, approximate="tanh")

        return quick(gelu, torch.nn.functional.gelu, inputs={"x": ["n"]}, sizes={"n": [48]}, **keys)

    path = tmp_path / "known.yaml"
    audit(1).accept(path)
    same = audit(1, known=path, stop_at_first_fault=True)
    assert same.ok and same.faults[0].known and "1 known fault" in str(same)
    assert not audit(1.002, known=path).ok and not audit(1, known=path, name="other").ok
    with pytest.raises(ValueError, match="No such file"):
        audit(1, known=tmp_path / "absent.yaml")


def test_so_does_a_check_of_an_optimizer(tmp_path):
    def audit(factor, **keys):
        def sgd(params, lr):
            return torch.optim.SGD(params, lr * factor)

        return check_optimizer(sgd, lambda params, lr: torch.optim.SGD(params, lr), options={"lr": 0.1}, **keys)

    path = tmp_path / "known.yaml"
    audit(1.01).accept(path)
    assert audit(1.01, known=path).ok and not audit(1.05, known=path).ok
