"""The page of one run."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import Element

from ... import __version__
from ...base.markup import Node, tag
from ...base.text import one_line
from ...records.results import Results
from .. import facts
from ..faults import Ranked, how_to_accept, ranked, split
from . import arms, differences, evidence, faults, figures, memory
from .parts import badge, banner, link, page, pairs, section, table, tone

_MOST_FIGURES = 24
_OPEN_FAULTS = 12
_FAULTS_IN_BANNER = 5


def render(results: Results, folder: Path | None = None) -> str:
    """`folder` is the results folder, from which the reproducers are read."""
    stages = results.stages.items()
    new, known = split(ranked(results))
    cards = [faults.card(each, folder) for each in new[:_OPEN_FAULTS]]
    cards += [faults.folded(each, folder) for each in new[_OPEN_FAULTS:]]
    faulty = {each.stage: each.record for each in new}
    reruns = [evidence.rerun(record) for record in faulty.values() if not record.has_trouble_besides_faults]
    troubles = [evidence.trouble(name, record) for name, record in stages if record.has_trouble_besides_faults]
    hint = how_to_accept(results)
    notes = [tag("li", tag("span.name", name), note) for name, record in stages for note in record.notes]
    return page(
        f"{results.job}: {results.status}",
        tag(
            "header",
            tag("p.kicker", "Audit report"),
            tag("h1", results.job),
            tag("p.lede", results.description) if results.description else None,
            _banner(results, new),
            pairs(facts.provenance(results), "facts"),
        ),
        section(
            "Faults, the worst first" if len(new) > 1 else "Fault",
            [*cards, *reruns, tag("p.muted", hint) if hint else None],
            "faults",
        ),
        section("Stages that went wrong", troubles),
        section("Known faults", [faults.folded(each, folder) for each in known], "known"),
        section("Each module's own difference", [differences.of_stage(record) for _, record in stages]),
        section("Claims against measurements", [_claims(results)], "claims"),
        section("Stages", [_timeline(results), tag("ul.notes", notes) if notes else None], "stages"),
        section("Coverage", [evidence.covered(name, record) for name, record in stages]),
        section("Figures", _figures(results)),
        section("All the evidence", [evidence.everything(name, record) for name, record in stages if record.attempt]),
        tag(
            "footer",
            pairs(facts.digests(results), "facts"),
            tag("p", f"Drawn from results.json by jobrunner {__version__}."),
        ),
    )


def _banner(results: Results, new: list[Ranked]) -> Element:
    decided: list[Node] = []
    for reason in facts.reasons(results):
        if reason.stage is None:
            target = "faults"
        elif results.stages[reason.stage].has_trouble_besides_faults:
            target = f"trouble-{reason.stage}"
        else:
            target = "stages"
        decided += ["; " if decided else None, link(target, reason.text)]
    worst = [tag("li", link(faults.anchor(each), one_line(each.fault.title, 200))) for each in new[:_FAULTS_IN_BANNER]]
    if len(new) > len(worst):
        worst.append(tag("li.more", link("faults", f"and {len(new) - len(worst):,} more")))
    rest: list[Node] = [link("stages", "Stages"), f": {facts.tally(results) or 'none'}."]
    if results.claims:
        rest += [" ", link("claims", "Claims"), f": {facts.claims_tally(results)}."]
    return banner(
        results.status,
        tag("p.decided", decided or facts.all_clear(results)),
        tag("ol", worst) if worst else None,
        tag("p", rest),
        [tag("p.caveat", tag("b", f"{heading}: "), text) for heading, text in facts.caveats(results).items()],
        is_qualified=facts.is_qualified(results),
    )


def _claims(results: Results) -> Element | None:
    rows = [
        [claim.claim, claim.claimed, claim.measured or tag("span.muted", "nothing"), badge(claim.verdict)]
        for claim in results.claims
    ]
    return table("claims.labelled", ("Claim", "Claimed", "Measured", "Verdict"), rows) if rows else None


def _timeline(results: Results) -> Element:
    """The stages end to end, so that a rerun on another day leaves no gap."""
    total = sum(record.secs or 0 for record in results.stages.values()) or 1
    start, rows = 0.0, []
    for name, record in results.stages.items():
        share = (record.secs or 0) / total
        word = "stale" if record.stale else record.status
        bar = tag(f"i.{tone(word)}", style=f"left:min({start:.2%},100% - 3px);width:{share:.2%}")
        rows.append(
            tag(
                "li",
                tag("span.name", name),
                tag("span.state", badge(word, f"{record.status}, stale" if record.stale else None)),
                tag("span.gist", facts.gist(record)),
                tag("span.track", None if record.secs is None else bar),
                tag("span.took", facts.took(record)),
            )
        )
        start += share
    return tag("ol.timeline", rows)


def _figures(results: Results) -> list[Element]:
    every = _every_figure(results)
    shown = list(islice(every, _MOST_FIGURES))
    if not shown:
        return []
    more = [tag("p.muted", "results.json holds more charts.")] if next(every, None) is not None else []
    return [tag("div.figure-grid", shown), *more]


def _every_figure(results: Results) -> Iterator[Element]:
    for name, record in results.stages.items():
        yield from memory.figures(name, record)
        source = f"{name} (stale)" if record.stale else name
        explanation = arms.explained(record) if record.uses == "train" else None
        for title, chart in record.charts.items():
            for figure in figures.of_chart(title, chart, source):
                if explanation is not None:
                    figure.append(explanation)
                    explanation = None
                yield figure
