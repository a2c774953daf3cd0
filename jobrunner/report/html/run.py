"""The report of one run."""

from collections.abc import Iterator
from itertools import islice
from xml.etree.ElementTree import Element

from ... import __version__
from ...base.markup import tag
from ...base.text import duration
from ...records.results import Results
from .. import facts, summary
from . import evidence, figures, memory
from .parts import badge, banner, page, pairs, section, table, tone

_MOST_FIGURES = 24


def render(results: Results) -> str:
    stages = results.stages.items()
    notes = [tag("li", tag("span.name", name), note) for name, record in stages for note in record.notes]
    return page(
        f"{results.job}: {results.status}",
        tag(
            "header",
            tag("p.kicker", "Audit report"),
            tag("h1", results.job),
            tag("p.lede", results.description) if results.description else None,
            banner(results.status, facts.headline(results), is_qualified=facts.is_qualified(results)),
            pairs(facts.provenance(results), "facts"),
        ),
        section("Claims against measurements", [_claims(results)]),
        section("Stages", [_timeline(results), tag("ul.notes", notes) if notes else None]),
        section("Figures", _figures(results)),
        section(
            "Failures", [evidence.trouble(name, record) for name, record in stages if record.status in facts.TROUBLE]
        ),
        section("Known failures", [fold for name, record in stages for fold in evidence.known(name, record)]),
        section("All the evidence", [evidence.everything(name, record) for name, record in stages if record.attempt]),
        tag(
            "footer",
            pairs(facts.digests(results), "facts"),
            tag("p", f"Drawn from results.json by jobrunner {__version__}."),
        ),
    )


def _claims(results: Results) -> Element | None:
    rows = [
        [claim.claim, claim.claimed, claim.measured or tag("span.muted", "nothing"), badge(claim.verdict)]
        for claim in results.claims
    ]
    return table("claims", ("Claim", "Claimed", "Measured", "Verdict"), rows) if rows else None


def _timeline(results: Results) -> Element:
    """The stages end to end, so that a rerun on another day leaves no gap."""
    total, start, rows = sum(record.secs or 0 for record in results.stages.values()) or 1, 0.0, []
    for name, record in results.stages.items():
        share = (record.secs or 0) / total
        word = "stale" if record.stale else record.status
        bar = tag(f"i.{tone(word)}", style=f"left:min({start:.2%},100% - 3px);width:{share:.2%}")
        rows.append(
            tag(
                "li",
                tag("span.name", name),
                tag("span.state", badge(word, f"{record.status}, stale" if record.stale else None)),
                tag("span.gist", summary.gist(record)),
                tag("span.track", None if record.secs is None else bar),
                tag("span.took", None if record.secs is None else duration(record.secs)),
            )
        )
        start += share
    return tag("ol.timeline", rows)


def _figures(results: Results) -> list[Element]:
    every = _every_figure(results)
    if not (shown := list(islice(every, _MOST_FIGURES))):
        return []
    more = [tag("p.muted", "results.json holds more charts.")] if next(every, None) is not None else []
    return [tag("div.figure-grid", shown), *more]


def _every_figure(results: Results) -> Iterator[Element]:
    for name, record in results.stages.items():
        if (bars := memory.bars(name, record)) is not None:
            yield bars
        for title, chart in record.charts.items():
            yield from figures.of_chart(title, chart, f"{name} (stale)" if record.stale else name)
