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
from afield.evaluation.comparison.trials import Bench, Outcome
from afield.evaluation.metrics import RANKING_METRICS, positive_class
from afield.fitting.inputs import Source, read_source
from afield.fitting.preparation import domain_aliases
from afield.io.options import Reading
from afield.io.reading import as_several
from afield.io.table import match_columns
from afield.learners.parameters import check_choice, check_count
from afield.messages import gather_messages, note, warn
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
    reading: Reading | None = None,
    random_state: int = 0,
    n_jobs: int = -1,
) -> Comparison:
    """Which method suits these labelled domains, and what would a target's totals buy?

    Parameters
    ----------
    source, label, domain, id, ignore, kinds, unknown, reading : as in `afield.fit`. There must be two domains or more.
        With `id`, nobody who is scored has a row among those that the model learned from.
    methods : names or estimators, or `{name: estimator}`. Each runs in the settings that it can use. The floor
        (source only) and the ceiling (true labels) always run, and a logit shift beside any method that takes totals.
    sizes : about how many rows each simulated group has.
    epsilons : the privacy of simulated noisy releases. Exact totals are always tried.
    by : whether simulated groups are formed by "similarity" or at "random".
    group : real groups, as a column's name, several names, or one value a labelled row. It may be the domain. The
        answer on totals then goes by these, and not by simulated ones.
    hold_out : the domains to hold out. By default, the five largest in turn.
    together : hold out those domains as one target; with none named, each half of the domains in turn. This is the
        default where each domain lies within one group.
    metric : what the answers go by: "accuracy", "balanced_accuracy", "auc", "log_loss" or "skill". By default
        accuracy, but skill where a class is rare.
    positive : the class of recall and precision. By default, of two classes, the larger number or the rarer name.
    max_rows : the most source rows in a fit, and the most rows of a held-out domain. None uses all.
    random_state : seeds the halves, samples, groups and noise, and the methods that are given by name.
    n_jobs : how many processes to run; -1 is one a core.
    """
    if metric is not None:
        check_choice("metric", metric, RANKING_METRICS)
    check_choice("by", by, tuple(GROUPINGS))
    check_count("n_jobs", n_jobs, others=(-1, None))
    check_count("max_rows", max_rows, others=(None,))
    if max_rows is not None and max_rows < FEWEST_DOMAIN_ROWS:
        raise InputError(f"max_rows must be at least {FEWEST_DOMAIN_ROWS}, not {max_rows}.")
    estimators = named_estimators(methods, random_state)
    settings = totals_settings(sizes, epsilons, has_groups=group is not None)
    options = ColumnOptions(kinds or {}, unknown or {})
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
        bounds = named_estimators([FLOOR.method, CEILING.method], random_state)
        folds = list(held_out_folds(rows, held_out, trials, groups, max_rows, random_state))
        outcomes = Bench(bounds | estimators, classes, options, by).run(folds, "Comparing", n_jobs)
        outcomes = _where_the_floor_stands(outcomes)
        _pass_on_messages(outcomes)
    results = gather(outcomes, trials)
    notes, warnings = ([one.text for one in messages if one.is_warning == kind] for kind in (False, True))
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
    """Say once what many fits said."""
    folds: dict[tuple[bool, str], dict[str, None]] = defaultdict(dict)
    for outcome in outcomes:
        for message in outcome.messages:
            if not message.quotes_target:
                folds[message.is_warning, message.text][outcome.fold] = None
        for text in outcome.warnings:
            is_simulated = outcome.trial.setting.size is not None  # so the user's data may not be at fault
            folds[not is_simulated, f"In some fits, {outcome.trial.method} warned: {text}"][outcome.fold] = None
    everywhere = len({outcome.fold for outcome in outcomes})
    commonest = sorted(folds, key=lambda said: (not said[0], -len(folds[said])))
    for is_warning, text in commonest[:MOST_MESSAGES]:
        names = folds[is_warning, text]
        (warn if is_warning else note)(text if len(names) == everywhere else f"With {listing(names)} held out: {text}")
    if len(commonest) > MOST_MESSAGES:
        note(f"{len(commonest) - MOST_MESSAGES} rarer notes and warnings from the fits are not shown.")


def _failures(results: Sequence[Result]) -> list[str]:
    """A sentence for each method that failed, with its first error."""
    failed: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        if result.errors:
            failed[result.trial.method].append(result)
    sentences = []
    for method, own in failed.items():
        domains, error = dict.fromkeys(name for one in own for name in one.errors), next(iter(own[0].errors.values()))
        sentences.append(f"{method} failed with {listing(domains)} held out, so those settings have no score. {error}")
    return sentences
