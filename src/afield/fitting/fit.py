"""`afield.fit`: read, encode, learn."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from afield.diagnostics.diagnose import diagnose
from afield.encoding.features import ColumnOptions
from afield.errors import InputError
from afield.fitting.bases import read_base
from afield.fitting.engine import engine_for
from afield.fitting.inputs import no_source, read_source, read_target
from afield.fitting.methods import asks_for_source_rows, learn, make_estimator, say_held_rows
from afield.fitting.preparation import prepare
from afield.io.frames import is_path
from afield.io.options import Reading
from afield.io.reading import as_several
from afield.learners.base import Learner
from afield.messages import gather_messages, note, warn
from afield.model.model import Contents, Model
from afield.problem.problem import Problem
from afield.problem.roles import column_names_in, copied_column
from afield.progress import stage
from afield.totals.groupings import as_tables
from afield.totals.totals import TotalsTable

FEW_GROUPS = 100


def fit(
    source: Any = None,
    label: Any = None,
    *,
    base: Any = None,
    weight: Any = None,
    domain: Any = None,
    id: Any = None,
    target: Any = None,
    group: Any = None,
    totals: Any = None,
    method: Any = "auto",
    ignore: str | Sequence[Any] | None = None,
    kinds: Mapping[Any, str] | None = None,
    unknown: Mapping[Any, Any] | None = None,
    histogram: bool | None = None,
    reading: Reading | None = None,
    target_labels: Any = None,
    exact_kernel: bool = False,
    keep_source_rows: bool = False,
    random_state: int = 0,
    scheduler: Any = None,
) -> Model:
    """Fit a classifier for the target, from whatever is known: a source, a base, totals, a few labels, weights.

    Parameters
    ----------
    source, target : a path, a pandas or Polars frame, an array or a sparse matrix. Sources in a list are domains,
        and targets in a list are stacked.
        A Dask frame, or a folder of Parquet files, stays on a Dask cluster and may be larger than memory.
    label, domain, group : a column's name, or one value a row. `group` goes with the target, and may name several
        columns. These columns are never features, and a label column in the target is never read.
    base : a model that you already have, which is adapted and never refitted: `{class: column}` for columns of its
        probabilities, any fitted classifier or pipeline, an afield model, or its path.
    weight : a column of the source, the target or both. A target row stands for that many people, and totals count
        people; on source rows, weights are relative. One value a row goes with the target, if there is one.
    id : the column that says whose row it is, where a person has several; or one value a source row. It is never a
        feature. A word or category then needs five people, and a person's rows stay together in every fold.
    totals : each group's class totals: a path, a frame indexed by group, `{group: {class: number}}` or `Totals`.
        Or a list of such tables, each keyed by those of the `group` columns that it has.
    method : "auto", "source", "tally", "exemplars", "dam", "multistlp", a baseline's name, or an estimator.
    ignore : columns that are not to be features.
    kinds : `{column: "number" | "date" | "category" | "text"}`, where the kind that afield settles on is wrong.
    unknown : `{column: [codes]}` that mean unknown, such as 999.
    histogram : whether the columns are counts, pixels or activations in one unit, which keep their proportions.
        By default they are if there are 32 or more, none negative, and all of about one size.
    reading : how files are written, where they do not show it: see `afield.Reading`.
    target_labels : some of the target's labels, as a column's name or one value a row. A blank is unknown.
    exact_kernel : let the model, and its file, hold target rows.
    keep_source_rows : let the model, and its file, hold source rows. A method that cannot do without them fits
        all the same, but its model can then not be saved.
    random_state : the seed of a method given by name.
    scheduler : a Dask scheduler's address, or a client. By default, rows for a cluster go to the active client, or
        else to a cluster that afield starts on this machine and closes.
    """
    estimator = make_estimator(method, random_state, exact_kernel, keep_source_rows, histogram)
    name = method if isinstance(method, str) else type(estimator).__name__
    totals = as_tables(totals) or None
    _check_arguments(source, label, domain, base, target, group, totals, target_labels)
    _check_method(name, estimator, source, base, target, totals, target_labels)
    options = ColumnOptions(kinds or {}, unknown or {}, getattr(estimator, "histogram", histogram))
    ignore = [] if ignore is None else [ignore] if isinstance(ignore, str | int) else list(ignore)
    inputs = [*as_several(source), *as_several(target)]
    files = tuple(Path(path).resolve() for path in (*inputs, *_totals_files(totals)) if is_path(path))
    given = read_base(base)
    earlier = None if given is None else given.contents
    with (
        engine_for(inputs, scheduler, name, estimator) as engine,
        gather_messages() as messages,
        _within_memory(name),
        stage("Fitting"),
    ):
        label, domain, id, group, weight, target_labels = map(
            engine.values, (label, domain, id, group, weight, target_labels)
        )
        if source is None:
            labelled = no_source(label if label is not None or earlier is None else earlier.diagnostics.label)
        else:
            scores = [] if given is None else list(given.scores.values())
            labelled = read_source(
                source,
                label,
                domain=domain,
                id=id,
                weight=weight if target is None or column_names_in(weight) else None,
                ignore=ignore,
                not_features=[*column_names_in(group), *column_names_in(target_labels), *scores],
                options=options,
                reading=reading,
                read=engine.reader(label, domain, id, weight),
                has_target=target is not None,
            )
        unlabelled = None
        if target is not None:
            unlabelled = read_target(
                target,
                labelled,
                base=given,
                id=id,
                group=group,
                totals=totals,
                target_labels=target_labels,
                weight=weight,
                ignore=ignore,
                options=options,
                reading=reading,
                read=engine.reader(group, id, weight, target_labels),
            )
            if not getattr(estimator, "takes_all_knowledge", False):
                unlabelled = replace(unlabelled, own_columns=())
            for role in (group, weight, target_labels):
                labelled = labelled.without(copied_column(role, unlabelled.table))
        elif weight is not None and labelled.weights is None:
            raise InputError(f"There is no column {weight!r} in the source, and no target that could have it.")
        if group is not None and totals is None:
            note("The groups have no totals, so they are not used.")
        with stage("Encoding"):
            prepared = prepare(labelled, unlabelled, options, engine, given)
        encoding = prepared.encoding
        problem = prepared.problem
        _warn_of_few_groups(problem)
        with engine.learning(problem), stage("Learning"):
            fitted = learn(estimator, problem)
        say_held_rows(fitted.predictor)
        diagnostics = diagnose(
            problem,
            fitted.findings,
            fitted.predictor,
            encoding.feature_names(),
            method=name,
            label=labelled.label or (target_labels if isinstance(target_labels, str) else None),
            messages=messages,
            feature_columns=encoding.feature_columns(),
            column_findings=prepared.findings,
            grouped_predictor=fitted.grouped_predictor,
            profiles=prepared.profiles,
        )
    exact_kernel = bool(exact_kernel or getattr(estimator, "exact_kernel", False))
    keep_source_rows = bool(keep_source_rows or asks_for_source_rows(method))
    if earlier is not None:  # what the base holds, the new model holds
        exact_kernel |= earlier.exact_kernel
        keep_source_rows |= earlier.keep_source_rows
    is_weighted = unlabelled is not None and unlabelled.weights is not None and isinstance(weight, str | int)
    contents = Contents(
        problem.classes,
        encoding,
        fitted.predictor,
        diagnostics,
        exact_kernel,
        keep_source_rows,
        prepared.profiles,
        fitted.grouped_predictor,
        str(weight) if is_weighted else None,
    )
    return Model(contents, fitted.estimator, fitted.target_proba, files)


@contextmanager
def _within_memory(method: str) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise InputError(
            f"There is not enough memory to fit {method!r} to these rows. {error} "
            "Leave columns out with --ignore, fit on a sample, or use the method 'source' or 'tally'."
        ) from error


def _totals_files(totals: Any) -> list[Any]:
    return [
        each
        for table in as_tables(totals)
        for each in as_tables(table.table if isinstance(table, TotalsTable) else table)
    ]


def _warn_of_few_groups(problem: Problem) -> None:
    groups = sum(len(groups.counts) for groups in problem.groupings)
    if not len(problem.labels) and problem.base is None and problem.target_labels is None and groups < FEW_GROUPS:
        warn(
            f"All that the model knows of the classes is the totals of {groups} group{'s' * (groups != 1)}. They show "
            "how groups differ, which may say little about single rows, or even the opposite. Before you act on a "
            "row's prediction, check some rows; a few labels, a base or smaller groups would teach more."
        )


def _check_arguments(
    source: Any, label: Any, domain: Any, base: Any, target: Any, group: Any, totals: Any, target_labels: Any
) -> None:
    """Refuse, before any file is read, arguments that do not go together."""
    if totals is not None and (target is None or group is None):
        raise InputError("Totals need the target's rows, and each row's group. Give both, with --target and --group.")
    if target is None and (group is not None or target_labels is not None):
        raise InputError("Groups and target labels belong to the target's rows. Give those with --target.")
    if all(known is None for known in (source, base, totals, target_labels)):
        raise InputError(
            "There is nothing to learn from. Give labelled rows and --label; a model that you have, with --base; or "
            "the --target's rows with --totals or --target-labels."
        )
    if source is not None and label is None:
        raise InputError("The source needs its labels. Name their column with --label.")
    if source is None and (domain is not None or not isinstance(label, str | int | None)):
        raise InputError(
            "Domains and labels belong to the source's rows, and there is no source. "
            "Give the target's own labels with --target-labels."
        )


def _check_method(
    name: str, estimator: Any, source: Any, base: Any, target: Any, totals: Any, target_labels: Any
) -> None:
    if getattr(estimator, "base", None) is not None and isinstance(estimator, Learner):
        raise InputError("Give the base to afield.fit itself, as base=, so that it gets your own columns.")
    if not getattr(estimator, "takes_all_knowledge", False):
        if source is None or base is not None:
            raise InputError(f"The method {name!r} learns from a source, and takes no base. Use 'auto' or 'tally'.")
        if target_labels is not None and not getattr(estimator, "needs_target_labels", False):
            raise InputError(f"The method {name!r} never reads the target's labels. Use 'auto', 'tally' or 'stl-svm'.")
    if totals is None and getattr(estimator, "needs_totals", False):
        raise InputError(f"The method {name!r} needs totals. Give --target, --group and --totals, or use 'auto'.")
    if target is None and getattr(estimator, "needs_target", False):
        raise InputError(f"The method {name!r} needs the target's rows. Give them with --target, or use 'auto'.")
