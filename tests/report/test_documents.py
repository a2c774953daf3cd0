"""Markdown, JUnit and JSON."""

import json
from xml.etree.ElementTree import fromstring

import pytest
from fixtures.records import HOSTILE, OLDER_SCRIPT, VERSION_1, WITHOUT_FAULTS, audit, hostile, record, results, series
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from jobrunner.base.text import inert, one_line
from jobrunner.cli.dispatch import main
from jobrunner.records.results import ClaimRecord
from jobrunner.report import compared_junit, facts, issue, junit, terminal
from jobrunner.report.render import markdown, text
from support import rendering

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.mark.parametrize("form", ["html", "markdown", "junit", "json"])
@pytest.mark.parametrize("path, cause", [(VERSION_1, "SIGSEGV"), (OLDER_SCRIPT, "out of memory")], ids=["v1", "older"])
def test_every_format_says_why_a_stage_failed(capfd, path, cause, form):
    assert main(["report", str(path), "--format", form]) == 0
    assert cause in capfd.readouterr().out


@pytest.mark.parametrize("command", ["show", "html", "markdown", "junit", "issue"])
def test_results_without_faults_still_lead_with_their_failures(capfd, command):
    arguments = ["show"] if command == "show" else ["report", "--format", command]
    assert main([*arguments, str(WITHOUT_FAULTS)]) == 0
    said = capfd.readouterr().out.replace("\\", "")
    places = [said.index(text) for text in ("weights differ", "KeyError: 0", "illegal memory", "a frozen parameter")]
    assert places == sorted(places)


def test_every_format_leads_with_the_faults_worst_first():
    for document in (rendering.shown(audit()), rendering.comment(audit()), junit.of_run(audit())):
        places = [document.index(text) for text in ("after a resume", "loading a state", "huge gradients", "mem_smoke")]
        assert places == sorted(places)
        assert all(part in document for part in ("bf16 weights", "one parameter of 33", "resume.py"))


def test_a_stage_in_full_puts_failures_before_passes():
    said = rendering.shown(audit(), "equivalence")
    order = (
        "after a resume",
        "KeyError: 0",
        "Failing checks",
        "state is lossy",
        "Known failures",
        "forward/layer_norm",
    )
    places = [said.index(text, said.index("\n")) for text in order]
    assert places == sorted(places)


def test_coverage_is_shown_with_each_gap_once():
    for document in (rendering.shown(audit()), rendering.comment(audit())):
        assert "Recorded calls" in document and "could not be replayed" in document and "gadget.ops.GeGLU" in document
        assert document.count("the GPU") == 1 and "layer_norm, adamw" in document


def test_a_report_goes_to_a_file_but_never_over_the_results(tmp_path, capfd):
    path = tmp_path / "results.json"
    path.write_bytes(VERSION_1.read_bytes())
    assert main(["report", str(tmp_path), "-o", str(tmp_path / "out.xml")]) == 0
    assert fromstring((tmp_path / "out.xml").read_bytes()).tag == "testsuites" and not capfd.readouterr().out
    assert main(["report", str(tmp_path), "-o", str(path)]) == 2
    assert path.read_bytes() == VERSION_1.read_bytes()


def test_json_is_the_results_file(capfd):
    main(["report", str(VERSION_1), "--format", "json"])
    assert holds_all_of(json.loads(capfd.readouterr().out), json.loads(VERSION_1.read_text()))


def holds_all_of(written, stored):
    """Fields that were added since the file was stored are written with their defaults."""
    if isinstance(stored, dict):
        return all(key in written and holds_all_of(written[key], value) for key, value in stored.items())
    return written == stored


def test_a_broken_bound_beside_a_fault_is_part_of_the_decision():
    made = audit()
    assert facts.decision(made) == "2 new, 1 known faults in equivalence"
    made.stages["equivalence"].reason += "; error is 4.5e-06, above its max of 1e-06"
    made.stages["equivalence"].only_faults = False
    assert facts.decision(made) == "2 new, 1 known faults in equivalence; equivalence failed"


def test_a_document_that_cannot_be_written_is_an_error(ws):
    assert ws.cli("report", VERSION_1, prefix=["bash", "-c", 'exec "$@" 1< /dev/null', "-"]) == 2
    assert "cannot write to stdout" in ws.output


@given(st.text(" \n\\`*_[]()<>|~&;$#!@:/.w1a-") | st.text())
def test_any_text_stays_one_cell_of_plain_text(given):
    tokens = PARSER.parse(f"| a | b |\n|---|---|\n| x{markdown.escaped(given)}x | end |")
    cell, last = [token for token in tokens if token.type == "inline"][2:]
    assert {child.type for child in cell.children} <= {"text", "code_inline"}
    assert ("".join(child.content for child in cell.children), last.content) == (f"x{one_line(given, 1000)}x", "end")


def test_users_text_makes_no_markup_and_mentions_nobody():
    for document in (
        rendering.comment(hostile()),
        markdown.render(rendering.compared(series(record(), hostile(), record()))),
        issue.of_run(hostile(), None),
    ):
        tokens = PARSER.parse(document)
        inline = [child for token in tokens for child in token.children or []]
        assert {child.type for child in inline} == {"text", "code_inline"}
        assert not any("@someone" in child.content for child in inline if child.type == "text")
        assert not any("script" in token.content for token in tokens if token.type == "html_block")
        assert not any(token.tag == "h1" for token in tokens[3:])


def test_users_text_cannot_drive_the_terminal():
    said = text.opening(rendering.compared(series(record(), hostile())), terminal.Screen(80))
    said += rendering.shown(hostile()) + rendering.shown(hostile(), "a")
    assert "<script>" in said and not set(said) & set("\x1b\x00\u202e")


def test_markdown_fits_a_comment():
    document = rendering.comment(results(**{f"s{n}": record("failed", reason="x" * 300) for n in range(250)}))
    assert len(document) < 65_536 and "| s0 |" in document and " more rows" in document
    made = results()
    made.claims = [ClaimRecord(claim=f"c{n} {'x' * 300}", verdict="fails", stage="a") for n in range(250)]
    document = rendering.comment(made)
    assert len(document) < 65_536 and "- fails: c0 " in document and "Cut short" in document


def outcomes(document):
    return {case.get("name"): case[0].tag if len(case) else None for case in fromstring(document).iter("testcase")}


def test_junit_has_a_case_for_each_stage_check_and_test():
    document = junit.of_run(
        results(
            a=record("failed", checks={name: name for name in ("ok", "failed", "known", "unjudged")}),
            b=record("timeout", tests={"t1": "passed", "t2": "error", "t3": "skipped"}),
            c=record("pending"),
            d=record("blocked"),
            e=record("skipped"),
            f=record(stale=True),
        )
    )
    assert outcomes(document) == {
        **{"a: failed failed: off by 0.5": "failure", "a: known failed: off by 0.5": "skipped"},
        **dict.fromkeys(["ok", "t1"]),
        **dict.fromkeys(["stage a", "failed"], "failure"),
        **dict.fromkeys(["stage b", "t2", "stage c", "stage d"], "error"),
        **dict.fromkeys(["known", "unjudged", "t3", "stage e", "stage f", "Narrowed: e: left out"], "skipped"),
    }
    assert [suite.get("name") for suite in fromstring(document)] == ["faults", "limits", *"abcdef"]


def test_junit_keeps_users_text_and_stays_well_formed():
    assert outcomes(junit.of_run(hostile()))[inert(HOSTILE)] == "failure"


def test_only_regressions_fail_a_comparisons_junit():
    good, bad = audit(broken=False), audit()
    assert outcomes(compared_junit.of_series(series(good, bad)))["check resume/adamw-24"] == "failure"
    assert set(outcomes(compared_junit.of_series(series(bad, good))).values()) == {None, "skipped"}
