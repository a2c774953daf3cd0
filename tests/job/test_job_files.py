"""Job files as people type and save them."""

import resource

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.base.errors import UserError
from jobrunner.base.quantities import seconds as seconds_of
from jobrunner.job import loader
from jobrunner.sources import upstream

COMMIT = "0123456789" * 4
CLEAN = "name: t\nenv: {WHO: Zoë}\nstages:\n  - name: a\n    run: |\n      echo one\n      echo two\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content, *assignments, **options):
        (tmp_path / "job").mkdir(exist_ok=True)
        (tmp_path / "job/job.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return loader.load("job/job.yaml", assignments, **options)

    return load


def refusal(load, *arguments, **options):
    with pytest.raises(UserError) as raised:
        load(*arguments, **options)
    return str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_ways_to_save(load, encoding, newline):
    job = load(CLEAN.replace("\n", newline).encode(encoding)).job
    assert (job.env, job.stages[0].run) == ({"WHO": "Zoë"}, "echo one\necho two\n")


def test_text_stays_as_typed_and_numbers_are_numbers(load):
    audit = load(
        "name: 1.10\nenv: {A: 3.10, B: 0123456, C: no, D: 1234e56, E: null, F: , G: 2026-01-02}\nstages:\n"
        "- {name: 010, run: true, required: yes, timeout: 1h 30m, metrics: {e: {max: 1e-3, tolerance: 5 %}, f: }}\n"
        "- name: pytest\n  with: {k: 1.10}\n  env:\n"
    )
    assert list(audit.job.env.values()) == ["3.10", "0123456", "no", "1234e56", "null", "", "2026-01-02"]
    first = audit.job.stages[0]
    assert (audit.job.name, first.name, first.run, first.required, first.timeout) == ("1.10", "010", "true", True, 5400)
    assert (first.metrics["e"].max, first.metrics["e"].tolerance, audit.steps[1].params["k"]) == (1e-3, "5%", "1.10")


def test_anchors_merge_and_set_changes_only_the_stage_it_names(load):
    text = "name: t\nx-base: &base {run: x, env: {A: 1}, retries: 1}\n"
    text += "stages:\n- {<<: *base, name: a.1}\n- {name: b, retries: 2, <<: *base}\n"
    first, second = load(text, "a.1.env.A=0.50", "timeout=1h").job.stages
    assert (first.env, first.retries, second.env, second.retries) == ({"A": "0.50"}, 1, {"A": "1"}, 2)


def test_env_is_both_a_stage_and_a_key_of_the_job(load):
    audit = load("name: t\nstages: [{name: env}]", "env.with.device=cpu", "env.THREADS=2", "env.with.imports=[a, b]")
    assert (audit.job.env, audit.steps[0].params["device"], audit.steps[0].params["imports"]) == (
        {"THREADS": "2"},
        "cpu",
        ["a", "b"],
    )


def test_a_path_starts_at_the_job_file_or_at_the_current_folder(load, tmp_path):
    text = "name: t\nupstream: a==1\nstages: [{name: install, with: {wheels: w/x.whl}}]"
    assert load(text).steps[0].mentions.files == {tmp_path / "job/w/x.whl"}
    assert load(text, "install.with.wheels=w/x.whl").steps[0].mentions.files == {tmp_path / "w/x.whl"}


def test_every_error_comes_at_once_with_its_line(load):
    message = refusal(
        load,
        "name: t\ntimeout: soon\nstages:\n"
        "  - name: pytest\n    with:\n      ignroe: [x]\n      workers: many\n"
        "  - name: b\n    run: x\n    run: y\n    needs: [pytst]\n"
        "  - name: equivalence\n    with:\n      kernels:\n        k:\n          candidate: nowhere.py:f\n"
        "          referense: m:f\n          inputs: {x: [n]}\n",
        "b.retries=-1",
    )
    found = dict(line.split(": ", 1) for line in message.splitlines())
    expected = {
        2: "duration",
        6: "'ignore'?",
        7: "whole number",
        10: "duplicate",
        11: "'pytest'?",
        16: "no file",
        17: "'reference'?",
    }
    assert {line: words for line, words in expected.items() if words not in found[f"job/job.yaml:{line}"]} == {}
    assert "greater than or equal to 0" in found["--set b.retries"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.encode("cp1252"), "save it as UTF-8"),
        ("name: t\nstages:\n- name: a\n  run: ! grep x file\n", "job.yaml:4: YAML takes a leading !"),
        ("name: t\nstages:\n- name: a\n  run: echo a: b\n", "job.yaml:4: unexpected ': '"),
        ("name: t\nstages:\n- name: a\n  run:\n", "the command is empty"),
        ("name: t\nstages:\n- name: a\n  known:\n    *resume: x\n", "quote text that starts with *"),
        ("name: t\nstages:\n- {name: a, run: x, needs: b}\n- {name: b, run: x}", "must come first"),
        ("name: t\nstages:\n- name: trian\n", "did you mean 'train'"),
        ("name: t\nstages:\n- name: TRAIN\n", "did you mean 'train'"),
        ("name:\xa0t\nstages:\n- name: env\n", "job.yaml:1: a no-break space"),
        ("name: t\nstages:\n- name: env\n\xa0\xa0required: true\n", "job.yaml:4: a no-break space"),
        ("name: t\nstages:\n- name: install\n", "needs the job's `upstream`"),
        ("name: t\nstages:\n- env\n", "should be a mapping"),
        ("name: t\n---\nname: u\n", "a second YAML document"),
        ("- a\n", "not a job"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(load, content, words):
    assert words in refusal(load, content)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("#" * (1 << 21), "larger than 1 MiB"),
        ("a: " + "[" * 100_000, "nested more than 40"),
        ("a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(2000)), "nested more than 40"),
        ("a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(30)), "aliases expanded"),
        ("a: &a [*a]", "names no anchor"),
        ("name: t\nstages: [&s {name: a, run: x}" + ", *s" * 2000 + "]", "more than 2000 stages"),
    ],
    ids=["size", "nesting", "nesting-by-alias", "aliases", "cycle", "stages"],
)
def test_past_a_limit_the_refusal_fits_in_little_memory(ws, content, words):
    ws.write("job.yaml", content)
    assert (
        ws.cli("check", "job.yaml", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (200 << 20,) * 2)) == 2
    )
    assert words in ws.output


WORDS = st.sampled_from(
    ["name", "stages", "run", "with", "uses", "env", "needs", "claims", "upstream", "train", "1", "~"]
)
DOCUMENTS = st.recursive(
    WORDS,
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(WORDS, inner, max_size=4).map(
            lambda d: "{" + ", ".join(f"{k}: {v}" for k, v in d.items()) + "}"
        )
    ),
)


@given(stage=DOCUMENTS, key=WORDS, value=DOCUMENTS)
def test_any_yaml_gives_a_job_or_a_message(tmp_path_factory, stage, key, value):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_text(f"{key}: {value}\nname: t\nstages: [{{name: train, {key}: {value}}}, {stage}]")
    try:
        assert loader.load(str(path)).steps
    except UserError as error:
        assert str(error).startswith(f"{path}:")


@given(st.integers(0, 99), st.integers(0, 99), st.integers(1, 99))
def test_durations_add_up(hours, minutes, seconds):
    assert seconds_of(f"{hours}h{minutes}m{seconds}s") == hours * 3600 + minutes * 60 + seconds


@pytest.mark.parametrize(
    ("typed", "canonical"),
    [
        (f"x @ git+https://h/a/b.git@{COMMIT}#egg=x", f"git+https://h/a/b.git@{COMMIT}"),
        (f"git+ssh://git@h/a/b@{COMMIT}#subdirectory=py", f"git+ssh://git@h/a/b@{COMMIT}#subdirectory=py"),
        ("Some_Name[dev] == 1.10.post1", "Some_Name[dev]==1.10.post1"),
        (f"https://h/x.tar.gz#sha256={'A' * 64}", f"https://h/x.tar.gz#sha256={'a' * 64}"),
    ],
)
def test_upstream_forms(tmp_path, typed, canonical):
    assert upstream.parse(typed, tmp_path).spec == canonical


@pytest.mark.parametrize(
    "typed",
    ["git+https://h/a@v1", "git+https://u@h/a", "git+https://h/a@abc1234", "x", "x>=1", "x==1.*", "https://h/x.zip"],
)
def test_an_upstream_that_can_move_is_refused(tmp_path, typed):
    with pytest.raises(ValueError, match="pinned"):
        upstream.parse(typed, tmp_path)


def test_rev_replaces_only_the_pin(load):
    text = f"name: t\nupstream: git+https://h/a@{COMMIT}\nstages: [{{name: install}}]\n"
    assert load(text, rev="f" * 40).upstream.spec == f"git+https://h/a@{'f' * 40}"
    assert load(text + "package: a-lib", rev="1.10").upstream.spec == "a-lib==1.10"
    assert "40 hex digits" in refusal(load, text, rev="1.10")
