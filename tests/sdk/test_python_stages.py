"""Users' own stages, through jobrunner.api."""

import pytest

from support.workspace import Workspace

BODIES = {
    "passes": "ctx.check('fine', True); ctx.note('hello'); (ctx.out / 'a.txt').write_text('x')",
    "fails": "ctx.check('c', False, 'too far'); ctx.check('c', True)",
    "known": "ctx.check('resume/x', False); ctx.check('old[1]', True)",
    "raises": "ctx.check('before', True); ctx.metric('m', 1); 1 / 0",
    "segfaults": "ctx.metric('m', 1); import ctypes; ctypes.string_at(0)",
    "aborts_at_exit": "ctx.check('c', True); import atexit, os; atexit.register(os.abort)",
    "exits": "ctx.check('before', True); import sys; sys.exit(0)",
    "silent": "pass",
    "skips": "raise Skipped('no GPU')",
    "skips_late": "ctx.check('c', False); raise Skipped('no GPU')",
    "gives_up": "raise Failed('no data')",
    "truthy": "ctx.check('c', float('nan'))",
    "missing": "import not_a_real_module",
    "floods": "[ctx.metric(f'm{i}', i) for i in range(10_001)]",
    "bad_tolerance": "ctx.metric('m', 1, tolerance='loose')",
    "scalars": (
        "import numpy, torch; ctx.metric('t', torch.tensor(float('nan'))); ctx.metric('n', numpy.float32(0.5)); "
        "ctx.check('b', numpy.bool_(True)); ctx.check('tb', torch.tensor(1) == 1, worst=torch.tensor(float('inf'))); "
        "ctx.info('i', {'a': numpy.int64(3), 'b': [float('-inf')]})"
    ),
}
TYPED = """
    from dataclasses import dataclass

    @dataclass
    class Params:
        version: str
        lr: float = 0.0
        steps: int = 1

    def run(params, ctx):
        ctx.check("got", True, repr(params))
"""


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("python"))
    lines = ["name: demo", "stages:"]
    for name, body in BODIES.items():
        ws.write(f"{name}.py", f"from jobrunner.api import Failed, Skipped\ndef run(params, ctx):\n    {body}\n")
        lines.append(f"- {{name: {name}, uses: {name}.py, known: {{'resume*': lossy, 'old[1]': gone}}}}")
    ws.write("typed.py", TYPED)
    ws.write("norun.py", "def run(ctx): pass")
    lines += [
        "- {name: typed, uses: typed.py, with: {version: 3.10, lr: 1e-3, steps: 1e3}}",
        "- {name: typo, uses: typed.py, with: {version: a, stpes: 2}}",
        "- {name: norun, uses: norun.py}",
    ]
    ws.write("job.yaml", "\n".join(lines))
    assert ws.run() == 1
    return ws


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("passes", "ok", ""),
        ("fails", "failed", "c failed: too far"),
        ("known", "ok", ""),
        ("raises", "crashed", "ZeroDivisionError"),
        ("segfaults", "crashed", "SIGSEGV"),
        ("aborts_at_exit", "crashed", "after `run` had returned, died on SIGABRT"),
        ("exits", "crashed", "before `run` returned"),
        ("silent", "failed", "no evidence"),
        ("skips", "skipped", "no GPU"),
        ("skips_late", "failed", "1 fault"),
        ("gives_up", "failed", "no data"),
        ("truthy", "crashed", "needs True or False"),
        ("missing", "crashed", "'not_a_real_module' is missing; add its package"),
        ("floods", "failed", "at most 10,000 metrics"),
        ("bad_tolerance", "failed", "not a tolerance"),
        ("typo", "failed", "did you mean 'steps'"),
        ("norun", "failed", "run(params, ctx)"),
    ],
)
def test_each_ending_has_its_status(audit, name, status, words):
    assert audit.record(name)["status"] == status
    assert words in (audit.record(name)["reason"] or "")


def test_what_was_reported_before_a_crash_is_kept(audit):
    assert (audit.metric("raises", "m"), audit.metric("segfaults", "m")) == (1, 1)
    assert audit.record("segfaults")["reason"].startswith("died on")
    assert 'segfaults.py", line 3 in run' in audit.record("segfaults")["stderr"]


def test_a_known_failure_is_shown_and_one_that_passes_is_pointed_out(audit):
    record = audit.record("known")
    assert record["checks"]["resume/x"] == {"ok": False, "detail": "", "known": "lossy", "kind": "wrong"}
    assert record["notes"] == ["the known failure 'old[1]' now passes"]


def test_numpy_and_torch_values_are_strict_json(audit):
    record = audit.record("scalars")
    assert (audit.metric("scalars", "t"), audit.metric("scalars", "n")) == ("NaN", 0.5)
    assert (record["checks"]["tb"]["data"], record["info"]) == (
        {"worst": "Infinity"},
        {"i": {"a": 3, "b": ["-Infinity"]}},
    )


def test_parameters_arrive_with_their_declared_types(audit):
    assert audit.record("typed")["checks"]["got"]["detail"] == "Params(version='3.10', lr=0.001, steps=1000)"


def test_artifacts_and_usage_are_recorded(audit):
    assert audit.artifact("passes", "a.txt").read_text() == "x"
    usage = audit.record("scalars")["usage"]
    assert usage["cpu_secs"] > 0.1 and usage["peak_rss_bytes"] > 100 << 20
