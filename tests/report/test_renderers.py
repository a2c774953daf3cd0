"""One document in three formats."""

import math
import re
from html.parser import HTMLParser

import pytest
from fixtures.records import HOSTILE, audit, record, results, scan, unfinished
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from jobrunner.base.text import one_line, ranges
from jobrunner.records.metrics import Chart
from jobrunner.records.results import ClaimRecord, Fault
from jobrunner.report import facts, faults, terminal
from jobrunner.report.blocks import Span
from jobrunner.report.documents import charts
from support import rendering

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
OUR_TAGS = re.compile(
    "html|head|meta|title|style|body|main|header|footer|section|article|div|p|h[1-6]|small|strong|span|a|i"
    "|code|pre|dl|dt|dd|ul|li|table|thead|tbody|tr|th|td|details|summary"
)
PIECES = [*HOSTILE.split(" "), " ", "\n", "1. ", "- ", "\\", "_", "</details>", "---", "\t", "\r", "é"]
USERS_TEXT = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
FAULTS = st.builds(
    Fault,
    title=USERS_TEXT,
    severity=st.sampled_from(["wrong", "crash", "contract"]),
    reach=st.sampled_from(["common", "rare"]),
    rare_needs=st.sampled_from([[], ["it is strided"], [HOSTILE]]),
    checks=st.lists(USERS_TEXT, max_size=2),
    known=st.none() | st.just("reported") | USERS_TEXT,
    location=st.none() | USERS_TEXT,
    detail=USERS_TEXT,
    traceback=USERS_TEXT,
    evidence=st.dictionaries(USERS_TEXT, USERS_TEXT, max_size=1),
    reproducer=st.none() | USERS_TEXT,
)
CLAIMS = st.builds(
    ClaimRecord,
    claim=USERS_TEXT,
    claimed=st.just("7 B"),
    measured=st.just("9 B"),
    verdict=st.sampled_from(["holds", "fails", "untested"]),
    stage=st.just("a"),
)


class Reader(HTMLParser):
    """What a browser would show."""

    def __init__(self, page):
        super().__init__()
        self.text, self.links, self.tags = "", [], set()
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name == "href"]

    def handle_data(self, data):
        self.text += data


def squeezed(text):
    return "".join(one_line(text, 10**7).split())


@settings(max_examples=60)
@given(st.lists(FAULTS, max_size=6), st.lists(CLAIMS, max_size=4), st.sampled_from(["failed", "crashed"]), USERS_TEXT)
def test_the_formats_agree_and_users_text_stays_text(found, claims, status, remark):
    for index, fault in enumerate(found):
        fault.title = f"fault{index}{fault.title}end"
    for index, claim in enumerate(claims):
        claim.claim = f"{claim.claim}claim{index}"
    made = results(a=record(status, faults=found, reason=remark, rerun=remark, notes=[remark], stderr=remark))
    made.claims = claims

    pages = [Reader(rendering.page(made)), Reader(PARSER.render(rendering.comment(made)))]
    for page in pages:
        assert all(map(OUR_TAGS.fullmatch, page.tags))
        assert all(re.fullmatch(r"#[\w-]+", link) for link in page.links)
    printed = rendering.shown(made)
    assert not set(printed) & set("\x1b\x00\r\u202e")
    for said in map(squeezed, (printed, *(page.text for page in pages))):
        assert re.search(f"failed[:,]?{re.escape(squeezed(facts.decision(made)))}", said)
        for each in faults.ranked(made):
            label, title = squeezed(faults.severity(each.fault)), squeezed(each.fault.title)
            assert f"{each.number}.{label}:{title}" in said or f"{label}{each.number}.{title}" in said
        for claim in claims:
            in_verdict = f"{claim.verdict}:?{re.escape(squeezed(claim.claim))}:claimed7B,measured9B"
            assert squeezed(claim.claim) in said
            assert claim.verdict == "holds" or re.search(in_verdict, said)


@pytest.mark.parametrize(
    "made", [audit(), scan(), scan(400), unfinished()], ids=["audit", "scan", "huge", "unfinished"]
)
def test_a_run_ends_within_two_screens_and_with_its_whole_verdict(made):
    ending = rendering.ending(made)
    assert sum(math.ceil(len(line) / 100) or 1 for line in ending.splitlines()) <= 46
    verdict = rendering.shown(made).rpartition("\n\n")[2]
    assert verdict.startswith("failed: ") and "Left unchecked" in verdict and ending.endswith(verdict)


def test_a_short_ending_names_the_faults_that_it_leaves_out_and_show_has_them():
    listed = re.findall(r"^  (\d+)\. ", ending := rendering.ending(scan()), re.MULTILINE)
    assert len(listed) > 3 and f"… and {40 - len(listed)} more: {len(listed) + 1}-40" in ending
    numbers = re.findall(r"^ +(\d+)\. ", rendering.shown(scan()), re.MULTILINE)
    assert numbers == [str(number) for number in range(1, 41)]


def test_the_ending_of_a_run_with_one_fault_has_all_of_its_card():
    made = scan(12)
    del made.stages["scan"].faults[:11]
    assert "Reproducer  jobrunner reproduce . --fault 1" in rendering.ending(made)


def test_rare_faults_that_were_stored_without_rare_needs_are_folded_by_their_needs():
    found = [
        Fault(title=name, severity="wrong", reach="rare", needs=[name[0]], checks=[]) for name in ("a1", "b", "a2")
    ]
    assert "1, 3. one rare cause: 2 faults when a\n" in rendering.shown(results(a=record("failed", faults=found)))


@given(st.sets(st.integers(1, 30)))
def test_ranges_name_exactly_their_numbers(numbers):
    ends = [list(map(int, part.split("-"))) for part in ranges(sorted(numbers)).split(", ") if part]
    assert [number for pair in ends for number in range(pair[0], pair[-1] + 1)] == sorted(numbers)


def test_a_screen_wraps_words_but_never_a_command():
    command = "jobrunner run  'a b' " + "--only x " * 9 + "--resume"
    lines = list(terminal.Screen(40).table([["Why", "word " * 20], ["Rerun", Span(command, "command")]], ""))
    assert max(map(len, lines[:-1])) <= 40 and lines[-1] == f"Rerun  {command}"


def test_each_line_is_drawn_with_its_own_limit_and_no_other():
    heights = {"adam": 0.01, "adamw": 0.01, "lion": 0.036, "sgd": 0.5}
    heights |= {"tolerance of adam": 0.024, "tolerance of adamw": 0.024, "tolerance of lion": 0.07}
    chart = Chart(lines={name: [(1, height), (2, height)] for name, height in heights.items()})
    drawn = [figure.drawing.chart.lines for figure in charts.of_chart("Error", chart, "a")]
    assert [{name: points[0][1] for name, points in lines.items()} for lines in drawn] == [
        {"adam": 0.01, "adamw": 0.01, "tolerance": 0.024},
        {"lion": 0.036, "tolerance": 0.07},
        {"sgd": 0.5},
    ]
