"""`afield.fit`: read, encode, learn."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from afield.encoding.features import ColumnOptions
from afield.errors import InputError
from afield.fitting.engine import engine_for
from afield.fitting.inputs import as_sources, read_source, read_target
from afield.fitting.learning import asks_for_source_rows, learn, make_estimator, say_held_rows
from afield.fitting.preparation import prepare
from afield.io.frames import is_path
from afield.io.options import Reading
from afield.io.roles import column_names_in, copied_column
from afield.messages import gather_messages, note
from afield.model.model import Contents, Model
from afield.report.diagnosis import diagnose


def fit(
    source: Any,
    label: Any,
    *,
    domain: Any = None,
    id: Any = None,
    target: Any = None,
    group: Any = None,
    totals: Any = None,
    method: Any = "auto",
    ignore: str | Sequence[Any] | None = None,
    kinds: Mapping[Any, str] | None = None,
    unknown: Mapping[Any, Any] | None = None,
    reading: Reading | None = None,
    target_labels: Any = None,
    exact_kernel: bool = False,
    keep_source_rows: bool = False,
    random_state: int = 0,
    scheduler: Any = None,
) -> Model:
    """Fit a classifier for the target, from labelled source rows and whatever is known of the target.

    Parameters
    ----------
    source, target : a path, a pandas or Polars frame, an array or a sparse matrix. Sources in a list are domains.
        A Dask frame, or a folder of Parquet files, stays on a Dask cluster and may be larger than memory.
    label, domain, group : a column's name, or one value a row. `group` goes with the target, and may name several
        columns. These columns are never features, and a label column in the target is never read.
    id : the column that says whose row it is, where a person has several; or one value a source row. It is never a
        feature. A word or category then needs five people, and a person's rows stay together in every fold.
    totals : each group's class totals: a path, a frame indexed by group, `{group: {class: number}}` or `Totals`.
    method : "auto", "source", "tally", "exemplars", "dam", "multistlp", a baseline's name, or an estimator.
    ignore : columns that are not to be features.
    kinds : `{column: "number" | "date" | "category" | "text"}`, where the kind that afield settles on is wrong.
    unknown : `{column: [codes]}` that mean unknown, such as 999.
    reading : how files are written, where they do not show it: see `afield.Reading`.
    target_labels : some of the target's labels, as a column's name or one value a row. Only "stl-svm" takes them.
    exact_kernel : let the model, and its file, hold target rows.
    keep_source_rows : let the model, and its file, hold source rows. A method that cannot do without them fits
        all the same, but its model can then not be saved.
    random_state : the seed of a method given by name.
    scheduler : a Dask scheduler's address, or a client. By default, rows for a cluster go to the active client, or
        else to a cluster that afield starts on this machine and closes.
    """
    estimator = make_estimator(method, random_state, exact_kernel, keep_source_rows)
    name = method if isinstance(method, str) else type(estimator).__name__
    _check_arguments(name, estimator, target, group, totals, target_labels)
    options = ColumnOptions(kinds or {}, unknown or {})
    inputs = [*as_sources(source), target]
    files = tuple(Path(path).resolve() for path in (*inputs, totals) if is_path(path))
    with engine_for(inputs, scheduler, name, estimator) as engine, gather_messages() as messages, _within_memory(name):
        label, domain, id, group = map(engine.values, (label, domain, id, group))
        labelled = read_source(
            source,
            label,
            domain=domain,
            id=id,
            ignore=[] if ignore is None else [ignore] if isinstance(ignore, str | int) else list(ignore),
            not_features=[*column_names_in(group), *column_names_in(target_labels)],
            options=options,
            reading=reading,
            read=engine.reader(label, domain, id),
        )
        unlabelled = None
        if target is not None:
            read = engine.reader(group, id)
            unlabelled = read_target(
                target,
                labelled,
                id=id,
                group=group,
                totals=totals,
                target_labels=target_labels,
                reading=reading,
                read=read,
            )
            labelled = labelled.without(copied_column(group, unlabelled.table))
        if group is not None and totals is None:
            note("The groups have no totals, so they are not used.")
        prepared = prepare(labelled, unlabelled, options, engine)
        encoding = prepared.encoding
        problem = prepared.problem
        with engine.learning(problem):
            fitted = learn(estimator, problem, None if unlabelled is None else unlabelled.labels)
        say_held_rows(fitted.predictor)
        diagnostics = diagnose(
            problem,
            fitted.findings,
            fitted.predictor,
            encoding.feature_names(),
            method=name,
            label=labelled.label,
            messages=messages,
            feature_columns=encoding.feature_columns(),
            column_findings=prepared.findings,
        )
    exact_kernel = bool(exact_kernel or getattr(estimator, "exact_kernel", False))
    keep_source_rows = bool(keep_source_rows or asks_for_source_rows(method))
    contents = Contents(
        problem.classes,
        encoding,
        fitted.predictor,
        diagnostics,
        exact_kernel,
        keep_source_rows,
        prepared.profiles,
        fitted.grouped_predictor,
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


def _check_arguments(name: str, estimator: Any, target: Any, group: Any, totals: Any, target_labels: Any) -> None:
    """Refuse, before any file is read, arguments that do not go together."""
    if totals is not None and (target is None or group is None):
        raise InputError("Totals need the target's rows, and each row's group. Give both, with --target and --group.")
    if target is None and (group is not None or target_labels is not None):
        raise InputError("Groups and target labels belong to the target's rows. Give those with --target.")
    if target_labels is not None and not getattr(estimator, "needs_target_labels", False):
        raise InputError(f"The method {name!r} never reads the target's labels. Only 'stl-svm' takes target_labels.")
    if totals is None and getattr(estimator, "needs_totals", False):
        raise InputError(f"The method {name!r} needs totals. Give --target, --group and --totals, or use 'auto'.")
    if target is None and getattr(estimator, "needs_target", False):
        raise InputError(f"The method {name!r} needs the target's rows. Give them with --target, or use 'auto'.")
