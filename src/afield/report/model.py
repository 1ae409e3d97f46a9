"""A model's report: what each picture shows for this fit, and how to read it."""

import os
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np

from afield.arrays import Array
from afield.diagnostics.cautions import cautions
from afield.diagnostics.records import (
    MIN_ROWS,
    Assessment,
    Correlations,
    Diagnostics,
    HeldOutTotals,
    LatentMap,
    Shifts,
    Sources,
)
from afield.messages import counted, joined, quoted, texts_of
from afield.report import figures
from afield.report.estimates import CLASSES_SHOWN, INTERVALS, share_text
from afield.report.page import Page, Section, Table, write_page
from afield.report.summary import what_it_learned_from
from afield.report.text import SCORES

NOTABLE_CHANGE = 0.15  # in a correlation
MANY_FEATURES = 1000


def write_report(path: str | os.PathLike[str], fit: Diagnostics, holds: Collection[str] = ()) -> None:
    """Write one self-contained HTML page. `holds` says whose rows the model's predictor contains."""
    subject = "a class" if fit.label is None else quoted(fit.label)
    choices = quoted(*fit.classes, conjunction="or") if len(fit.classes) <= 5 else f"one of {len(fit.classes)} classes"
    facts = [
        (fit.source_rows, "labelled rows"),
        (fit.sources.count, "source" if fit.sources.count == 1 else "sources"),
        (fit.target_rows, "target row" if fit.target_rows == 1 else "target rows"),
        (fit.groups, "group with totals" if fit.groups == 1 else "groups with totals"),
        (len(fit.classes), "classes"),
        (fit.features, "feature" if fit.features == 1 else "features"),
    ]
    origin = ", and learns from labelled rows of others, the sources" if fit.source_rows else ""
    fitted = Section(
        "What was fitted",
        f"This model classes each row as {choices}. It is meant for one population, the target{origin}. "
        f"It was given {what_it_learned_from(fit)}.",
        f"The method is {quoted(fit.method)}. {fit.summary}",
    )
    page = Page(
        kind="afield model report",
        title=f"Predicting {subject} for a population with {'few' if fit.target_labels else 'no'} labels",
        opening=[how_good(fit)],
        facts=[(f"{count:,}", name) for count, name in facts if count],
        cautions=[caution.text for caution in cautions(fit, holds)],
        sections=[fitted, *sections(fit)],
        table=scores_table(fit),
        notes=texts_of(fit.messages, warnings=False),
        footer=(
            f"This page holds no target row and names no group; every figure on the target covers at least {MIN_ROWS} "
            f"rows. On large data, estimates, distances and correlations come from samples."
        ),
    )
    write_page(path, page)


def how_good(fit: Diagnostics) -> str:
    """The page's first paragraph."""
    if (found := fit.assessment) is None:
        return "How good this model is on its target is not known: it holds no estimate of that."
    place = found.scores.index("accuracy")
    value, low, high = found.model[place]
    text = f"The model is estimated to be right on {value:.1%} of the target, and probably on {low:.1%} to {high:.1%}."
    if found.shifted_base is not None:
        text += f" Its base, with one shift to the totals, would be right on about {found.shifted_base[place, 0]:.1%}."
    text += f" Always answering with the commonest class would score {found.shares.max():.1%}."
    return text + (" No totals test this: it takes the model at its word." if not fit.groups else "")


def scores_table(fit: Diagnostics) -> Table | None:
    if (found := fit.assessment) is None:
        return None
    models = {"This model": found.model, "Base with a shift": found.shifted_base}
    known = {name: scores for name, scores in models.items() if scores is not None}
    rows = []
    for place, name in enumerate(found.scores):
        style = SCORES[name]
        cells = [
            "{} ({}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{})".format(*map(style.text, scores[place]))
            for scores in known.values()
        ]
        rows.append([style.title + (", less is better" if name in ("brier", "log_loss") else ""), *cells])
    return Table(["Estimate (95% interval)", *known], rows)


def _subgroups(classes: Sequence[str], found: Assessment, target_rows: int) -> Section:
    shown = (
        [int(found.shares.argmin())]
        if len(classes) == 2
        else np.sort(np.argsort(-found.shares)[:CLASSES_SHOWN]).tolist()
    )
    rows = [
        [f"{table.column}: {level}", f"{table.sizes[at]:.0%}", *(share_text(*table.shares[:, at, c]) for c in shown)]
        for table in found.subgroups
        for at, level in enumerate(table.levels)
    ]
    sample = f" They come from a sample of {found.rows:,} rows." if found.rows < target_rows else ""
    finding = f"These are the estimated shares by the columns that part the classes most.{sample}"
    guide = f"{INTERVALS} Small subgroups are left out. For any others, run “afield estimate”."
    header = ["Subgroup", "Of the target", *(quoted(classes[c]) for c in shown)]
    return Section("Classes by subgroup", finding, guide, table=Table(header, rows))


def sections(fit: Diagnostics) -> Iterator[Section]:
    if fit.assessment is not None and fit.assessment.subgroups:
        yield _subgroups(fit.classes, fit.assessment, fit.target_rows)
    if fit.sources.to_target is not None or fit.sources.to_others is not None:
        yield _distances(fit.sources, fit.features)
    if fit.shifts is not None:
        yield _shifts(fit.shifts)
    if fit.sources.weights is not None and fit.sources.count > 1:
        yield _weights(fit.sources, fit.sources.weights)
    if fit.source_rows or fit.shares.predicted is not None:
        yield _shares(fit)
    if fit.held_out is not None:
        yield _held_out(fit.classes, fit.held_out)
    elif fit.shares.released is not None:
        finding = "This fit did not test itself on held-out groups, so there is no picture here."
        guide = "To make that check, run “afield evaluate” with totals that the model has not seen."
        yield Section("Predicted against released totals", finding, guide)
    for position, latent in enumerate(fit.latent_maps):
        yield _latent(latent, explain=position == 0)
    if fit.drivers is not None:
        yield _correlations(fit.classes, fit.drivers, "target" if fit.target_rows >= MIN_ROWS else "source")


def _distances(sources: Sources, features: int) -> Section:
    has_target = sources.to_target is not None
    distances = np.asarray(sources.to_target if has_target else sources.to_others)
    near, far = (f"{quoted(sources.names[end])} ({distances[end]:.2f})" for end in np.argsort(distances)[[0, -1]])
    if sources.count == 1:
        finding = f"The target lies {distances[0]:.2f} standard deviations from the source."
    elif has_target:
        finding = f"The target is nearest to {near} and furthest from {far}."
    elif sources.count == 2:
        finding = f"The two sources lie {distances.mean():.2f} standard deviations apart."
    else:
        finding = f"The source most like the rest is {near}, and the least like them is {far}."
    guide = "Distance is how far a typical feature's mean moves"
    if features < MANY_FEATURES:
        guide += ": 0.2 is slight, and 0.8 is large."
    else:
        guide += ". With so many features, even a small one can hide large moves in a few."
    if has_target and sources.count > 1:
        guide += " For scale, the grey bars show how far each source is from the other sources."
    if sources.count > figures.MOST_BARS:
        guide += f" Shown are the nearest and furthest of {_those_measured(sources)}."
    title = "How far the target is from each source" if has_target else "How much the sources differ"
    return Section(title, finding, guide, partial(figures.draw_distances, sources))


def _those_measured(sources: Sources) -> str:
    return f"the {len(sources.names)} {'largest ' if len(sources.names) < sources.count else ''}sources"


def _shifts(shifts: Shifts) -> Section:
    title = "Which columns moved most"
    if not shifts.names:
        return Section(title, "No feature's mean differs in the target by more than chance would explain.")
    moves = [(quoted(name), gap) for name, gap in zip(shifts.names[:4], shifts.gaps, strict=False)]
    sides = {"higher": [name for name, gap in moves if gap > 0], "lower": [name for name, gap in moves if gap <= 0]}
    clauses = [f"{side} in {joined(names)}" for side, names in sides.items() if names]
    guide = (
        "For a category or a word, higher means more common. A very large move often comes from a change of units, "
        "coding or what gets recorded, so check those first."
    )
    return Section(title, f"The target is {', and '.join(clauses)}.", guide, partial(figures.draw_shifts, shifts))


def _weights(sources: Sources, weights: Array) -> Section:
    top = int(weights.argmax())
    finding = (
        f"The source {quoted(sources.names[top])} counts most, with {weights[top]:.0%} of the weight and "
        f"{counted(sources.rows[top], 'row')}."
    )
    if np.ptp(weights) < 0.05 * weights.max():
        finding = "The sources count about equally."
    guide = "A weight is how much the method relied on a source. It is no measure of that source's quality."
    if sources.count > figures.MOST_BARS:
        guide += f" Shown are the heaviest {figures.MOST_BARS} of {_those_measured(sources)}."
    return Section("Each source's weight", finding, guide, partial(figures.draw_weights, sources.names, weights))


def _shares(fit: Diagnostics) -> Section:
    shares = fit.shares
    target = shares.predicted if shares.released is None else shares.released
    if target is None:
        assert shares.source is not None
        top = int(shares.source.argmax())
        finding = f"The commonest class in the sources is {quoted(fit.classes[top])}, at {shares.source[top]:.0%}."
        guide = "Where the mix of classes is different, the model's probabilities will be too high or too low."
        if np.ptp(shares.source) < 0.001:
            return Section("The mix of classes", "The classes are equally common in the sources.", guide)
    else:
        top = int((target if shares.source is None else target - shares.source).argmax())
        basis = "The model expects" if shares.released is None else "The totals give"
        finding = f"The commonest class is {quoted(fit.classes[top])}."
        if shares.source is not None:
            finding = f"The class {quoted(fit.classes[top])} makes up {shares.source[top]:.0%} of the sources."
        finding += f" {basis} {target[top]:.0%} in the target."
        guide = "The predicted share is the mean probability over target rows."
        if shares.released is not None:
            guide += " A model fitted to the totals tends to match them, so agreement here is no test of it."
    if len(fit.classes) > figures.MOST_BARS:
        guide += f" Shown are the {figures.MOST_BARS} commonest of {len(fit.classes)} classes."
    return Section("The mix of classes", finding, guide, partial(figures.draw_shares, fit.classes, shares))


def _held_out(classes: Sequence[str], totals: HeldOutTotals) -> Section:
    finding = (
        f"On groups whose totals were held back, the predicted shares miss by {100 * totals.error:.1f} points on "
        f"average. Giving every group the overall shares would miss by {100 * totals.flat_error:.1f}."
    )
    guide = (
        f"Each dot is {'a group' if len(classes) == 2 else 'one class in one group'}, predicted by a fit that did not "
        f"see its totals. Groups of under {MIN_ROWS} rows are pooled. Small groups scatter by chance, even under a "
        "good model."
    )
    if totals.groups and totals.of_groups and totals.groups < totals.of_groups:
        guide += (
            f" Only {totals.groups:,} of the {totals.of_groups:,} groups appear: to save time, the fit took a sample "
            "of the groups, or held back only some of them."
        )
    if len(totals.rows) < totals.pools:
        guide += f" For legibility, shown are {len(totals.rows):,} of {totals.pools:,}, drawn at random."
    draw = partial(figures.draw_totals, classes, totals)
    return Section("Predicted against released totals", finding, guide, draw, height=3.6)


def _latent(latent: LatentMap, explain: bool) -> Section:
    blocks = len(latent.sizes)
    sentences = [f"Its {counted(latent.sizes.sum(), 'exemplar')} form {counted(blocks, 'latent domain')}."]
    if blocks == 1:
        sentences.append("No class splits into several.")
    if latent.sources:
        pairs = enumerate(zip(latent.sources, latent.source_shares, strict=True), 1)
        makeup = [f"{quoted(name)} ({share:.0%} of number {block})" for block, (name, share) in pairs]
        sentences.append(f"They are linked to the known sources: the commonest are {joined(makeup, most=8)}.")
    if latent.features:
        sentences.append(f"They differ most in {quoted(*latent.features)}.")
    if blocks > 1 and not latent.sources and not latent.features:
        sentences.append("Neither a known source nor any one feature tells them apart better than chance.")
    guide = (
        "An exemplar is a source row with a classifier of its own. Each cell shows how strongly one exemplar's "
        "classifier accepts another row of the class. A dark block on the diagonal is a set of rows that are alike."
    )
    draw = partial(figures.draw_latent_map, latent)
    title = f"Latent domains in {quoted(latent.label)}"
    return Section(title, " ".join(sentences), guide if explain else "", draw, height=3.5)


def _correlations(classes: Sequence[str], correlations: Correlations, rows: str) -> Section:
    finding = f"Predictions go most closely with {quoted(*correlations.names[:3])}."
    guide = (
        f"Each bar is a feature's correlation with the predicted probability, over {rows} rows. That shows what goes "
        "with a prediction, not what causes it."
    )
    if len(classes) == 2:
        guide = f"Bars to the right point to {quoted(classes[1])}, and to the left to {quoted(classes[0])}. {guide}"
    if correlations.before is not None:
        changes = np.abs(correlations.after - correlations.before)
        top = int(changes.argmax())
        change = (
            f"the largest change is in {quoted(correlations.names[top])}, from {correlations.before[top]:+.2f} to "
            f"{correlations.after[top]:+.2f}"
            if changes[top] >= NOTABLE_CHANGE
            else "these correlations have changed little"
        )
        finding += f" Against the model before adapting, {change}."
        before = "the fit's base" if correlations.is_base else "a quick linear model of a sample of the sources"
        guide += f" The grey bars, before adapting, are for {before}."
    return Section(
        "What drives the predictions", finding, guide, partial(figures.draw_correlations, classes, correlations)
    )
