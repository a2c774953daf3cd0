"""The page of a job that was run again from its results."""

from ... import __version__
from ...base.markup import Node, tag
from ...compare.sameness import Reproduction
from ...records.results import ClaimRecord
from .. import reproduction as words
from .comparison import runs_table, statuses
from .parts import badge, banner, page, section, table

_LISTED_OF_A_STAGE = 200


def render(reproduction: Reproduction) -> str:
    runs = [reproduction.comparison.base, reproduction.comparison.new]
    job, word = runs[0].results.job, words.word(reproduction)
    claims = [[then.claim, _claim(then), _claim(now)] for then, now in reproduction.claims]
    mismatches, others = words.mismatch_rows(reproduction, _LISTED_OF_A_STAGE), words.machine_rows(reproduction)
    return page(
        f"{job}: {word}",
        tag(
            "header",
            tag("p.kicker", "Reproduction"),
            tag("h1", job),
            banner(word, tag("p", words.verdict(reproduction)), is_qualified=bool(reproduction.left_out)),
            tag(f"p.comparable.{'good' if reproduction.is_same_machine else 'warn'}", words.how_judged(reproduction)),
            runs_table(runs),
        ),
        section("Claims", [table("labelled", ("Claim", "Then", "Now"), claims)] if claims else []),
        section("Differences", [table("changes", ("Stage", "What", "Change"), mismatches)] if mismatches else []),
        section("Stages", [statuses(runs)]),
        section("Not as in the record", [table("changes", ("What", "Change"), others)] if others else []),
        tag("footer", f"Drawn from two results files by jobrunner {__version__}."),
    )


def _claim(claim: ClaimRecord | None) -> Node:
    return [badge(claim.verdict if claim else "not run"), " ", words.measured(claim)]
