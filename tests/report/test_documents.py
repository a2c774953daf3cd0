"""Markdown, JUnit and JSON."""

import json
from xml.etree.ElementTree import fromstring

import pytest
from fixtures.records import HOSTILE, OLDER_SCRIPT, VERSION_1, audit, compared, hostile, record, results
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from jobrunner.base.text import inert, one_line
from jobrunner.cli.dispatch import main
from jobrunner.report import compared as table
from jobrunner.report import junit, markdown

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.mark.parametrize("form", ["html", "markdown", "junit", "json"])
@pytest.mark.parametrize("path, cause", [(VERSION_1, "SIGSEGV"), (OLDER_SCRIPT, "out of memory")], ids=["v1", "older"])
def test_every_format_says_why_a_stage_failed(capfd, path, cause, form):
    assert main(["report", str(path), "--format", form]) == 0
    assert cause in capfd.readouterr().out


def test_json_is_the_results_file(capfd):
    main(["report", str(VERSION_1), "--format", "json"])
    assert json.loads(capfd.readouterr().out)["stages"] == json.loads(VERSION_1.read_text())["stages"]


def test_a_document_that_cannot_be_written_is_an_error(ws):
    assert ws.cli("report", VERSION_1, prefix=["bash", "-c", 'exec "$@" 1< /dev/null', "-"]) == 2
    assert "cannot write to stdout" in ws.output


@given(st.text(" \n\\`*_[]()<>|~&;$#!@:/.w1a-") | st.text())
def test_any_text_stays_one_cell_of_plain_text(text):
    tokens = PARSER.parse(f"| a | b |\n|---|---|\n| x{markdown.escaped(text)}x | end |")
    cell, last = [token for token in tokens if token.type == "inline"][2:]
    assert {child.type for child in cell.children} <= {"text", "code_inline"}
    assert ("".join(child.content for child in cell.children), last.content) == (f"x{one_line(text, 600)}x", "end")


def test_users_text_makes_no_markup_and_mentions_nobody():
    for document in (markdown.of_run(hostile()), markdown.of_comparisons([compared(record(), hostile())])):
        tokens = PARSER.parse(document)
        inline = [child for token in tokens for child in token.children or []]
        assert {child.type for child in inline} == {"text", "code_inline"}
        assert not any("@someone" in child.content for child in inline if child.type == "text")
        assert not any("script" in token.content for token in tokens if token.type == "html_block")
        assert not any(token.tag == "h1" for token in tokens)


def test_users_text_cannot_drive_the_terminal(capfd):
    table.print_table([compared(record(), hostile())])
    said = capfd.readouterr().out
    assert "<script>" in said and not set(said) & set("\x1b\x00\u202e")


def test_markdown_fits_a_comment():
    document = markdown.of_run(results(**{f"s{n}": record("failed", reason="x" * 300) for n in range(600)}))
    assert len(document) < 65_536 and "| s0 |" in document and "Cut short" in document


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
        **dict.fromkeys(["ok", "t1"]),
        **dict.fromkeys(["stage a", "failed"], "failure"),
        **dict.fromkeys(["stage b", "t2", "stage c", "stage d"], "error"),
        **dict.fromkeys(["known", "unjudged", "t3", "stage e", "stage f"], "skipped"),
    }
    assert [fromstring(document).get(total) for total in ("tests", "failures", "errors", "skipped")] == [
        "13",
        "2",
        "4",
        "5",
    ]


def test_junit_keeps_users_text_and_stays_well_formed():
    assert outcomes(junit.of_run(hostile()))[inert(HOSTILE)] == "failure"


def test_only_regressions_fail_a_comparisons_junit():
    good, bad = audit(broken=False), audit()
    assert outcomes(junit.of_comparisons([compared(good, bad)]))["check resume/adamw-24"] == "failure"
    assert set(outcomes(junit.of_comparisons([compared(bad, good)])).values()) == {None}
