import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.base import variables
from jobrunner.base.redact import Redactor, assigns_a_secret
from jobrunner.job import loader, writing, yamlfile
from jobrunner.reproduce.workplace import Workplace
from jobrunner.run.recipe import job_text, kinds

TEXTS = st.text(st.characters(codec="utf-8"), max_size=12) | st.sampled_from(["3.10", "null", "true", "<<", "", "a: b"])
SCALARS = TEXTS | st.booleans() | st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
KEYS = TEXTS.filter(lambda key: key != "env" and not key.startswith("\xa0"))
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3))


@given(VALUES)
def test_what_is_dumped_is_read_as_the_same(value):
    document, problems = yamlfile.parse(yamlfile.dump({"value": value}))
    assert (yamlfile.guessed(document), problems) == ({"value": value}, [])


@pytest.mark.parametrize("name", loader.shipped_jobs())
def test_a_shipped_job_is_written_as_the_same_audit(name, tmp_path):
    audit = loader.load(name)
    for folder in audit.folder.parent.iterdir():
        if folder.is_dir():
            (tmp_path / folder.name).mkdir()
            for file in folder.glob("*.py"):
                (tmp_path / folder.name / file.name).touch()
    text, withheld = job_text.of_audit(audit, Redactor([]))
    (tmp_path / name / "job.yaml").write_text(text)
    again = loader.load(str(tmp_path / name))
    assert withheld == []
    assert (again.upstream, again.job.claims, again.job.env) == (audit.upstream, audit.job.claims, audit.job.env)
    for old, new in zip(audit.steps, again.steps, strict=True):
        assert new.params == old.params
        assert new.stage.model_dump(exclude={"params"}) == old.stage.model_dump(exclude={"params"})


@pytest.mark.parametrize("spec", ["/a b/lib", "git+https://example.invalid/lib@" + "0" * 40])
def test_the_extras_of_an_upstream_are_kept(spec):
    assert writing.without_extras(writing.with_extras(spec, "a,b")) == (spec, "a,b")


@pytest.mark.parametrize(
    ("text", "holds_one"),
    [
        ('API_KEY = "sk-a8Xk29dmQ0"', True),
        ('os.environ["WANDB_API_KEY"] = "0a1b2c3d4e5f6a7b"', True),
        ('connect(password="hunter22")', True),
        ('{"auth-token": "q8Zr4Lm1x"}', True),
        ('key = "layers.0.self_attn.weight"', False),
        ('PASSWORD = "DB_PASSWORD"', False),
        ("token = nextToken4Of(text)", False),
        ('eos_token="<|endoftext|>"', False),
    ],
)
def test_a_secret_in_code_is_told_from_a_name(text, holds_one):
    assert assigns_a_secret(text, may_be_bare=False) == holds_one


@pytest.mark.parametrize("value", ["fast", "bf16", "8.0;9.0a", ":4096:8", "HuggingFaceTB/SmolLM2-135M", "src:lib"])
def test_ordinary_values_of_variables_are_kept(value):
    assert variables.is_plain("SETTING", value) and not variables.is_plain("MY_TOKEN", value)


@pytest.mark.parametrize("value", ["a8Xk29dmQ0", "user=me password=horse", "0a1b2c3d4e5f", "xKqLmZpRtV"])
def test_other_values_are_not(value):
    assert not variables.is_plain("SETTING", value)


def test_what_tools_keep_in_a_home_folder_is_not_the_jobs(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "venv").mkdir()
    (tmp_path / "venv/pyvenv.cfg").touch()
    theirs = [".cache/hub/model.py", ".config/tool/settings.ini", ".gitconfig", "venv/bin/tool"]
    ours = ["train.py", "project/model.py", ".env"]
    assert [name for name in theirs + ours if kinds.is_the_machines(f"{tmp_path}/{name}", [str(tmp_path)])] == theirs


def test_only_the_paths_of_the_jobs_own_files_are_moved(tmp_path):
    moved = Workplace(tmp_path).mover({"/p/job/train.py", "/data/set/a_1.bin"})
    text = "cd /p/job && /p/job/.venv/bin/python /p/job/train.py --data=/data/set/a_*.bin /x/p/job /p/jobs"
    assert moved(text).replace(str(tmp_path), "@") == (
        "cd @/p/job && /p/job/.venv/bin/python @/p/job/train.py --data=@/data/set/a_*.bin /x/p/job /p/jobs"
    )
