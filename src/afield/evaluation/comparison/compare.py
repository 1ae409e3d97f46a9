"""`afield.compare`: hold out domains, and see what each method makes of what it is told."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.encoding.features import ColumnOptions
from afield.errors import InputError, listing
from afield.evaluation.comparison.conclusions import Result, gather
from afield.evaluation.comparison.folds import FEWEST_DOMAIN_ROWS, are_whole_domains, held_out_domains, held_out_folds
from afield.evaluation.comparison.plan import (
    CEILING,
    FLOOR,
    as_list,
    named_estimators,
    planned_trials,
    totals_settings,
    within_reach,
)
from afield.evaluation.comparison.result import Comparison
from afield.evaluation.comparison.trials import Experiment, Outcome
from afield.evaluation.metrics import RANKING_METRICS, positive_class
from afield.fitting.inputs import Source, read_source
from afield.fitting.preparation import domain_aliases
from afield.io.options import Reading
from afield.io.reading import as_several
from afield.io.table import match_columns
from afield.learners.parameters import check_choice, check_count
from afield.messages import gather_messages, note, texts_of, warn
from afield.names import distinct_names, join_names
from afield.privacy.grouping import GROUPINGS
from afield.privacy.noise import DEFAULT_EPSILON
from afield.problem.roles import column_names_in, copied_column, given_values, loaded, named_columns, role_values

DEFAULT_METHODS = ("auto", "exemplars", "dam", "multistlp")
DEFAULT_SIZES = (10, 30, 100)
DEFAULT_EPSILONS = (DEFAULT_EPSILON,)
MOST_MESSAGES = 8
RARE = 0.4  # of an even share of the rows: 20% for one of two classes


def compare(
    source: Any,
    label: Any,
    *,
    domain: Any = None,
    id: Any = None,
    methods: Any = DEFAULT_METHODS,
    sizes: int | Sequence[int] = DEFAULT_SIZES,
    epsilons: float | Sequence[float] = DEFAULT_EPSILONS,
    by: str = "similarity",
    group: Any = None,
    hold_out: Any = None,
    together: bool | None = None,
    metric: str | None = None,
    positive: Any = None,
    max_rows: int | None = 3000,
    ignore: str | Sequence[Any] | None = None,
    kinds: Mapping[Any, str] | None = None,
    unknown: Mapping[Any, Any] | None = None,
    histogram: bool | None = None,
    reading: Reading | None = None,
    random_state: int = 0,
    n_jobs: int = -1,
) -> Comparison:
    """Hold out labelled domains, to see which method suits them and what a target's totals would buy.

    Parameters
    ----------
    source, label, domain, id, ignore, kinds, unknown, histogram, reading
        As in `afield.fit`. There must be two domains or more.
    methods : list of names or estimators, or `{name: estimator}`
        Each runs in the settings that it can use. The floor (source only) and the ceiling (true labels) always run,
        and a logit shift beside any method that takes totals.
    sizes : int or list of int
        About how many rows each simulated group has.
    epsilons : float or list of float
        The privacy of simulated noisy releases. Exact totals are always tried.
    by : {"similarity", "random"}
        How simulated groups are formed.
    group : column, list of columns or array, optional
        Real groups, which may be the domains. The answer on totals then goes by these, and not by simulated ones.
    hold_out : list of domains, optional
        By default, the five largest of 10 rows or more, in turn.
    together : bool, optional
        Hold out those domains as one target; with none named, each half of the domains in turn. This is the default
        where each domain lies within one group.
    metric : {"accuracy", "balanced_accuracy", "auc", "log_loss", "skill"}, optional
        What the answers go by. By default accuracy, or skill if a class has at most 0.4 of an even share of the rows.
        A target of one class has no skill or AUC, and does not count.
    positive : class, optional
        The class of recall, precision and AUC. By default, of two classes, the larger number or the rarer name.
    max_rows : int or None
        The most source rows in a fit, and the most rows of a held-out domain, which has up to 35 fits. None uses all.
        Raise it before deciding a close case, as more source rows lift the floor.
    random_state : int
        Seeds the halves, samples, groups and noise, and the methods that are given by name.
    n_jobs : int
        How many processes to run; -1 is one a core. The scores do not depend on it.

    Returns
    -------
    Comparison

    Notes
    -----
    Models see at most one half of a held-out domain, and are scored on the other. In a domain of under 1,000 rows the
    halves swap, so that each is scored. The held-out labels only form the totals, the ceiling and the scores, and the
    columns are encoded afresh in each fold. With `id`, people are halved and not rows, and anyone with a row in the
    held-out domain is left out of the sources. The ceiling is a fitted model, so totals can pass it by luck.

    Scores are means over the held-out targets, which count equally. One result clearly beats another if it leads by at
    least half a point, by more than 1.96 standard errors of the row-by-row difference, and on at least half of the
    targets. The method advised is "auto", unless another clearly beats it. Totals are worth it only if they clearly
    beat the best result without them. The size advised is the largest with a clear gain that keeps 80% of the best
    gain, or is not clearly behind it.

    A method that fails is named with its error, and has no mean in that setting; the others still run. A domain on
    which "source" fails, as when the others have one class, is left out with a warning.

    Examples
    --------
    >>> import afield, pandas as pd
    >>> rows = pd.DataFrame({"age": [30, 30, 30, 70, 70, 70] * 20, "ill": [0, 0, 1, 0, 1, 1] * 20})
    >>> rows["site"] = ["north"] * 60 + ["south"] * 60
    >>> found = afield.compare(rows, "ill", domain="site", methods=["source"], hold_out="south", n_jobs=1)
    >>> found.table[["setting", "method"]]
       setting  method
    0  nothing  source
    1   labels    auto
    >>> found.which_method
    ['A model of the sources alone reaches 66.7% accuracy.']
    """
    if metric is not None:
        check_choice("metric", metric, RANKING_METRICS)
    check_choice("by", by, tuple(GROUPINGS))
    check_count("n_jobs", n_jobs, others=(-1, None))
    check_count("max_rows", max_rows, others=(None,))
    if max_rows is not None and max_rows < FEWEST_DOMAIN_ROWS:
        raise InputError(f"max_rows must be at least {FEWEST_DOMAIN_ROWS}, not {max_rows}.")
    estimators = named_estimators(methods, random_state, histogram)
    settings = totals_settings(sizes, epsilons, has_groups=group is not None)
    options = ColumnOptions(kinds or {}, unknown or {}, histogram)
    with gather_messages() as messages:
        rows = read_source(
            source,
            loaded(label),
            domain=loaded(domain),
            id=loaded(id),
            ignore=as_list(ignore),
            options=options,
            reading=reading,
        )
        rows, groups = _own_groups(rows, loaded(group), column_names_in(domain))
        classes, class_sizes = _classes(rows.labels)
        positive_position = positive_class(classes, class_sizes, positive)
        if together is None and are_whole_domains(groups, rows.domains):
            together = True
            note("Each domain lies within one group, so domains are held out together, as a target of several groups.")
        held_out = held_out_domains(rows.domains, hold_out, bool(together), domain_aliases(rows))
        metric = metric or _default_metric(class_sizes)
        counts = [len(positions) for positions in held_out.values()]
        if max_rows is not None and max(max(counts), len(rows.labels) - min(counts)) > max_rows:
            note(f"Each fit takes at most {max_rows:,} source rows, and half as many of the target. See --max-rows.")
        most_seen = -(-min(max(counts), max_rows or max(counts)) // 2)
        trials = planned_trials(estimators, within_reach(settings, most_seen))
        bounds = named_estimators([FLOOR.method, CEILING.method], random_state, histogram)
        folds = list(held_out_folds(rows, held_out, trials, groups, max_rows, random_state))
        outcomes = Experiment(bounds | estimators, classes, options, by).run(folds, "Comparing", n_jobs)
        outcomes = _where_the_floor_stands(outcomes)
        _pass_on_messages(outcomes)
    results = gather(outcomes, trials)
    notes = texts_of(messages, warnings=False)
    warnings = texts_of(messages, warnings=True)
    failures = _failures(results)
    for failure in failures:
        warn(failure)
    return Comparison(
        results, classes, positive_position, metric, by, rows.label, notes, warnings, failures, as_several(source)
    )


def _own_groups(rows: Source, group: Any, domain: Sequence[Any]) -> tuple[Source, Array | None]:
    """The rows without the group's columns, and each row's group. `domain` names the domain's columns."""
    if group is None:
        return rows, None
    if not (columns := named_columns(group, rows.tables[0])):
        values = given_values(group, len(rows.labels), "group")
        return rows.without(copied_column(group, rows.tables[0])), values
    if (match_columns(columns, [rows.label or ""]) >= 0).any():
        raise InputError(f"The group cannot be the label, {rows.label!r}: its totals would give every label away.")
    is_domain = match_columns(columns, list(map(str, domain))) >= 0
    parts = [rows.domains] if is_domain.any() and is_domain.sum() == len(domain) else []
    for column in np.array(columns, dtype=object)[~is_domain] if parts else columns:
        for table in rows.tables:
            table.require([column], "The group cannot be the id, an ignored column, or a part of the domain.")
        parts.append(np.concatenate([role_values(column, table, "group") for table in rows.tables]))
        rows = rows.without(column)
    return rows, join_names(parts)


def _default_metric(class_sizes: Array) -> str:
    rarest = class_sizes.min() / class_sizes.sum()
    if rarest * len(class_sizes) > RARE:
        return "accuracy"
    note(f"One class has only {rarest:.1%} of the rows, so the answers go by skill and not accuracy. See --metric.")
    return "skill"


def _classes(labels: Array) -> tuple[Array, Array]:
    codes, names = distinct_names(labels)
    classes = np.array(names, dtype=labels.dtype)
    order = np.argsort(classes)
    return classes[order], np.bincount(codes)[order]


def _where_the_floor_stands(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Without the domains on which even the sources alone fail, as nothing could be compared there."""
    broken = {one.fold: one.error for one in outcomes if one.trial == FLOOR and one.error is not None}
    if len(broken) == len({one.fold for one in outcomes}):
        name, error = next(iter(broken.items()))
        raise InputError(f"No domain could be held out. With {name!r} as the target: {error}")
    for name, error in broken.items():
        warn(f"Domain {name!r} could not be held out. {error}")
    return [one for one in outcomes if one.fold not in broken]


def _pass_on_messages(outcomes: Sequence[Outcome]) -> None:
    """Say once what many fits key."""
    folds: dict[tuple[bool, str], dict[str, None]] = defaultdict(dict)
    for outcome in outcomes:
        for message in outcome.messages:
            if not message.quotes_target:
                folds[message.is_warning, message.text][outcome.fold] = None
        for text in outcome.warnings:
            is_simulated = outcome.trial.setting.size is not None  # so the user's data may not be at fault
            folds[not is_simulated, f"In some fits, {outcome.trial.method} warned: {text}"][outcome.fold] = None
    everywhere = len({outcome.fold for outcome in outcomes})
    ranked = sorted(folds, key=lambda key: (not key[0], -len(folds[key])))
    for is_warning, text in ranked[:MOST_MESSAGES]:
        names = folds[is_warning, text]
        (warn if is_warning else note)(text if len(names) == everywhere else f"With {listing(names)} held out: {text}")
    if len(ranked) > MOST_MESSAGES:
        note(f"{len(ranked) - MOST_MESSAGES} rarer notes and warnings from the fits are not shown.")


def _failures(results: Sequence[Result]) -> list[str]:
    """A sentence for each method that failed, with its first error."""
    failed: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        if result.errors:
            failed[result.trial.method].append(result)
    sentences = []
    for method, own in failed.items():
        domains = dict.fromkeys(name for one in own for name in one.errors)
        error = next(iter(own[0].errors.values()))
        sentences.append(f"{method} failed with {listing(domains)} held out, so those settings have no score. {error}")
    return sentences
