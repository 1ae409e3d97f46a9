"""A comparison as an HTML page."""

import os
import re
from functools import partial

from afield.evaluation.comparison import HEADER, Comparison
from afield.evaluation.drawing import draw_methods, draw_sizes, simulated_trials
from afield.evaluation.settings import CEILING, FLOOR
from afield.report.phrases import quoted
from afield.report.shell import Page, Section, Table, write_page


def write_comparison(path: str | os.PathLike[str], comparison: Comparison) -> None:
    found, metric = comparison.conclusions, comparison.metric
    floor, *by_setting = comparison.which_method
    verdict, *details = comparison.whether_totals
    results = [[re.sub("(?<!,) ", "\N{NO-BREAK SPACE}", first), *rest] for first, *rest in comparison.cells()]
    sections = [
        Section(
            "Is it worth asking for totals, and how fine?",
            " ".join([verdict, *details]),
            "Each line is one kind of release; a smaller epsilon adds more noise. The axis does not start at zero.",
            partial(draw_sizes, found, metric),
            height=3.3,
        )
        if simulated_trials(found)
        else Section("Is it worth asking for totals?", " ".join([verdict, *details])),
        Section(
            "Which method?",
            " ".join([floor, *by_setting]),
            "Each bar is a gain on the sources alone. A gain is called clear when it is beyond the luck of which rows "
            "were scored, and shows on half the domains or more.",
            partial(draw_methods, found, metric) if by_setting else None,
        ),
        Section("Domain by domain", "A real target may be like any of these, or none.", table=_domains(comparison)),
        Section("Every result", comparison.legend(), table=Table(HEADER, results)),
    ]
    label = "the label" if comparison.label is None else quoted(comparison.label)
    page = Page(
        kind="afield comparison",
        title=f"Predicting {label} in a new domain",
        opening=[f"{comparison.procedure()} Scores are {metric.replace('_', ' ')}."],
        facts=[(f"{score:.1%}", name) for name, (score, _) in _stages(comparison).items()],
        cautions=[*comparison.failures, *comparison.warnings],
        sections=sections,
        notes=comparison.notes,
        footer="This page holds scores, and the names of domains and columns.",
    )
    write_page(path, page)


def _stages(comparison: Comparison) -> dict[str, tuple[float, list[float]]]:
    """From the floor to the ceiling: the score overall, and on each domain."""
    found = comparison.conclusions
    method = found.chosen("totals")
    with_totals = found.trials("totals", method) if method else []
    trials = {
        "sources alone": FLOOR,
        "best without totals": found.best_without_totals(),
        "best with totals": max(with_totals, key=lambda trial: found.standing(trial).score, default=None),
        "true labels": None if found.ceiling() is None else CEILING,
    }
    standings = {name: found.standing(trial) for name, trial in trials.items() if trial is not None}
    return {name: (one.score, [credit.mean() for credit in one.credits]) for name, one in standings.items()}


def _domains(comparison: Comparison) -> Table:
    stages, marks = _stages(comparison), comparison.results[0].marks
    rows = [
        [name, f"{len(marks[name].truth):,}", *(f"{scores[place]:.1%}" for _, scores in stages.values())]
        for place, name in enumerate(comparison.domains)
    ]
    return Table(["Held out", "Rows scored", *map(str.capitalize, stages)], rows)
