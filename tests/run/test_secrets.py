from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from jobrunner.base.redact import Redactor, Stream
from support.workspace import shell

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
