import base64
import html
import json
import shlex
import subprocess
from itertools import pairwise
from urllib.parse import quote_plus
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.base.redact import Redactor, Stream
from jobrunner.run import artifacts, rerun
from support.workspace import eventually, shell

SECRETS = {"HF_TOKEN": "hf_first1234", "GITHUB_TOKEN": "ghp_second5678", "MINE": 'third"90/12', "LITERAL": "fourth3456"}
PASSWORD = "fifth7890"


def test_secrets_reach_no_result_log_artifact_or_terminal(ws):
    ws.env |= {name: value for name, value in SECRETS.items() if name != "LITERAL"}
    ws.env["INDEX"] = f"http://me:{PASSWORD}@127.0.0.1/simple"
    ws.write(
        "leak.py",
        """
        import os, json
        def run(params, ctx):
            everything = " ".join(os.environ[name] for name in ("HF_TOKEN", "GITHUB_TOKEN", "MINE", "LITERAL", "INDEX"))
            ctx.check(everything, False, everything, extra=[everything])
            ctx.info("all", {everything: everything})
            ctx.progress(at=everything)
            (ctx.out / "dump.json").write_text(json.dumps(everything))
            raise RuntimeError(everything)
        """,
    )
    slowly = "printf ${HF_TOKEN:0:5}; sleep 0.2; echo ${HF_TOKEN:5} end; env; env >&2; false"
    ws.job({"name": "a", "uses": "leak.py"}, shell("b", slowly), secrets=["MINE", "LITERAL"])
    assert ws.run("--set", f"env.LITERAL={SECRETS['LITERAL']}") == 1
    assert ws.log("b").startswith("*** end\n")
    everything = ws.output + "".join(path.read_text() for path in (ws.folder / "out").rglob("*") if path.is_file())
    assert [word for word in ("first1234", "second5678", "90/12", "fourth3456", PASSWORD) if word in everything] == []


def test_an_error_about_a_url_hides_its_credentials(ws):
    ws.job({"name": "install"}, upstream=f"https://me:{PASSWORD}@127.0.0.1/x.zip")
    assert ws.cli("check", "job.yaml") == 2
    assert "https://***@127.0.0.1/x.zip" in ws.output


PIECES = st.sampled_from([b"abab", b"ab", b"a", b"bc", b"://", b":", b"u:p", b"@", b"host/", b" ", b"\n", b"\xff"])


@given(st.lists(PIECES, max_size=12).map(b"".join), st.lists(st.integers(0, 40), max_size=6))
def test_a_stream_hides_secrets_wherever_it_is_cut_and_changes_nothing_else(data, cuts):
    redactor = Redactor([{"A": "ababc", "B": "bcab"}], ["A", "B"])
    stream, edges = Stream(redactor), [0, *sorted(cuts), len(data) + 40]
    chunks = [stream.feed(data[start:end]) for start, end in pairwise(edges)]
    assert b"".join(chunks) + stream.flush() == redactor.data(data)


AWKWARD = "made&up<pass> 'wörd\"/$4\\2"


@pytest.mark.parametrize(
    "escape",
    [
        html.escape,
        shlex.quote,
        quote_plus,
        repr,
        json.dumps,
        lambda text: json.dumps(json.dumps(text)),
        lambda text: repr(text.encode()),
        lambda text: ElementTree.tostring(ElementTree.Element("failure", message=repr(text)), encoding="unicode"),
        lambda text: subprocess.check_output(["bash", "-c", 'KEY="$0"; declare -p KEY', text], text=True),
    ],
)
def test_escaped_forms_are_hidden(escape):
    hidden = Redactor([{"KEY": AWKWARD}], ["KEY"]).text(escape(f"before {AWKWARD} after"))
    assert "pass" not in hidden and "before" in hidden and "after" in hidden


@pytest.mark.parametrize("user", ["me", "you", "them"])
def test_a_token_in_a_basic_authorization_header_is_hidden(user):
    header = base64.b64encode(f"{user}:{SECRETS['HF_TOKEN']}".encode())
    assert b"***" in Redactor([SECRETS]).data(header)


def test_artifacts_are_scrubbed_by_their_content_and_binary_ones_stay_whole(tmp_path):
    token = SECRETS["HF_TOKEN"].encode()
    contents = {
        "slurm.out": b"\x1b[1m" + b"x" * ((1 << 20) - 9) + token,
        "environ": b"A=1\0HF_TOKEN=" + token + b"\0",
        "garbled.log": b"\0\x01" + b"a line\n" * 100 + token,
        "weights.bin": b"PK\x03\x04\0\0" + token,
        "run.sh": token,
        f"by-{token.decode()}/note": token,
    }
    for name, content in contents.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    (tmp_path / "run.sh").chmod(0o555)
    cleaned = artifacts.clean(tmp_path, Redactor([SECRETS]))
    assert len(cleaned) == len(contents) and tmp_path / "by-***/note" in cleaned
    assert [path.name for path in cleaned if token in path.read_bytes()] == ["weights.bin"]
    assert (tmp_path / "environ").stat().st_size == len(contents["environ"])
    assert (tmp_path / "run.sh").stat().st_mode & 0o777 == 0o555


def test_a_killed_runner_leaves_no_secret_in_an_artifact(ws):
    ws.job(shell("a", 'env > "$JOBRUNNER_OUT/env"; echo $$ > pid; sleep 300'), secrets="KEY", env={"KEY": AWKWARD})
    runner = ws.spawn()
    ws.pid("pid")
    runner.kill()
    runner.wait()
    assert eventually(lambda: "\nKEY=***\n" in "\n" + (ws.folder / "out/stages/a/1/artifacts/env").read_text())


def test_a_record_shows_only_the_harmless_values_of_env_and_still_tells_the_others_apart(ws):
    harmless = {"STEPS": "400", "FAST": "true", "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    private = {"DB": "host=db password=madeUp1", "HOOK": "https://hooks.example.invalid/madeUp2", "WHO": "madeUp3"}
    ws.job(shell("a", 'echo "$HOOK $MY_API_KEY"', env={"MY_API_KEY": "x9madeUp4k2"}), env=harmless | private)
    assert ws.run() == 0
    assert "madeUp" not in "".join(path.read_text() for path in (ws.folder / "out").rglob("*") if path.is_file())
    before = ws.record("a")["settings"]["env"]
    assert harmless.items() <= before.items()
    assert ws.run("--resume", "--set", "env.WHO=another") == 0
    assert [name for name, value in ws.record("a")["settings"]["env"].items() if value != before[name]] == ["WHO"]


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("WANDB_API_KEY", "0a1b2c3d4e5f6a7b", "0a1b2c3d4e5f6a7b"),
        ("PGPASSWORD", "hunter22", "hunter22"),
        ("DB", "host=db password=madeUp4711 port=1", "madeUp4711"),
        ("SORT_KEY", "top1_accuracy", None),
        ("PAD_TOKEN", "<|endoftext|>", None),
        ("SSH_KEY", "/home/me/.ssh/id_rsa", None),
        ("DB_PASSWORD", "postgres", None),
        ("MAX_TOKENS", "100000000", None),
    ],
)
def test_an_undeclared_secret_is_masked_unless_it_is_like_ordinary_text(name, value, secret):
    assert Redactor([{name: value}]).text(value) == (value.replace(secret, "***") if secret else value)


def test_the_command_to_rerun_takes_private_values_from_the_shell():
    words = ["echo", "--set", "env.N=4", "--set", "a.env.DB=p w", "--set", "env={A: p w}", "--set", "a.with.x=y z"]
    command = rerun.command(words, "a")
    said = subprocess.check_output(["bash", "-c", f"DB='1 2'; VALUE=3; {command}"], text=True)
    assert said == "--set env.N=4 --set a.env.DB=1 2 --set env=3 --set a.with.x=y z --only a\n"
