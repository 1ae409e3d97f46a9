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
from afield.fitting.methods import asks_for_source_rows, learn, make_estimator, note_held_rows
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
    source : path, frame, array or sparse matrix, or a list of them, optional
        Labelled rows of other populations. Sources in a list are domains. A Dask frame, or a folder of Parquet files,
        stays on a Dask cluster and may be larger than memory.
    label : str or array-like, optional
        The source's column of labels, or one value a row. A column of that name in the target is never read.
    base : dict, classifier, Model or path, optional
        A model that you already have, which is adapted and never refitted: `{class: column}` for columns of its
        probabilities, any fitted classifier or pipeline, an afield model, or its path.
    weight : str or array-like, optional
        A column of the source, the target or both. A target row stands for that many people, and totals count people;
        on source rows, weights are relative. One value a row goes with the target, if there is one.
    domain : str or array-like, optional
        Where each source row comes from, such as its hospital. It is never a feature.
    id : str or array-like, optional
        Whose row it is, where a person has several. It is never a feature. A word or category then needs five people,
        and a person's rows stay together in every fold.
    target : path, frame, array or sparse matrix, or a list of them, optional
        Unlabelled rows of the population that the model is for. Tables in a list are stacked.
    group : str, list of str or array-like, optional
        Each target row's group, by one column or several. These columns are never features.
    totals : path, frame, dict, Totals or TotalsTable, or a list of them, optional
        Each group's class totals, as in `{group: {class: number}}`. Each table of a list is keyed by those of the
        `group` columns that it has.
    method : str or estimator, default "auto"
        "auto", "source", "tally", "exemplars", "dam", "multistlp", a baseline's name, or an estimator.
    ignore : str or list of str, optional
        Columns that are not to be features.
    kinds : dict, optional
        `{column: kind}`, where the kind that afield settles on is wrong: "number", "date", "category" or "text".
    unknown : dict, optional
        `{column: [codes]}` that mean unknown, such as 999.
    histogram : bool, optional
        Whether the columns are counts, pixels or activations in one unit, which keep their proportions. By default they
        are if there are 32 or more, none negative, and all of about one size.
    reading : Reading, optional
        How files are written, where they do not show it.
    target_labels : str or array-like, optional
        Some of the target's labels, as a column's name or one value a row. A blank is unknown.
    exact_kernel : bool, default False
        Let the model, and its file, hold target rows.
    keep_source_rows : bool, default False
        Let the model, and its file, hold source rows. A method that cannot do without them fits all the same, but its
        model can then not be saved.
    random_state : int, default 0
        The seed of a method given by name.
    scheduler : str or distributed.Client, optional
        A Dask scheduler's address, or a client. By default, rows for a cluster go to the active client, or else to a
        cluster that afield starts on this machine and closes.

    Returns
    -------
    Model
        It predicts, explains and saves itself.

    Notes
    -----
    One of `source`, `base`, `totals` and `target_labels` is enough, and "auto" and "tally" take them in any
    combination. The other methods need a source and take no base. They learn from the first grouping at most, and not
    from the target's weights, but their `target_proba_` meets all the totals. Those that need totals refuse weights on
    the target.

    **Which columns are features.** With no source, they are the target's columns, less those that `group`, `weight`,
    `id`, `target_labels`, `base` and `ignore` name. If the target has its label column, name it with `label`, and it is
    never read; a column of the classes that the totals count is left out anyway. With a source, "auto" and "tally" also
    use the numbers, dates and categories that only the target has, if totals or target labels can teach them. Rows to
    predict may lack these columns, with a warning. Other such columns get a note and are not used: texts, those whose
    values are all classes (unless the totals show that it is not the label), and all of them if the base is an afield
    model. Nor is a column of the target used that is the label in another coding: one of up to 20 values, which some
    recoding turns into the exact totals or, with a source, into the target labels. That gets a warning, and `kinds`
    keeps it. Noisy totals, or those of more people than the rows, cannot show it.

    **A base** is used as it is and never refitted, and the rows to predict need its columns too.

    - `{"ill": "risk"}` names the columns of its probabilities, for every class or all but one. Source rows need none.
      Scores need not be calibrated, nor sum to 1. A blank, or a number outside 0 to 1, is refused by row. So that 0 and
      1 are no certainty, scores are kept above the power of ten next below the least other probability in a sample of
      the target, from 0.000001 to 0.01. If only one class is named anywhere, the other is its opposite (0 and 1, false
      and true, no and yes), or else "not ill".
    - A fitted classifier or pipeline is given your own columns, as a pandas frame in the order of its
      `feature_names_in_`; with no such names, the feature columns or the array. With no `predict_proba` it is scored by
      its decision function, or else by its predictions. The result cannot be saved: pass the scores instead.
    - An afield model, or its path, is given the columns that it was fitted on. The new model has those and no others.

    A model's classes are the classes of the fit: a label or a column of totals that it lacks is refused.

    **Weights** may be 0; one that is blank or negative is refused by row. The column is never a feature.

    **Labels** are strings, booleans or whole numbers, -1 included, and predictions come back in the same type. A file's
    labels are numbers if all of them are ("007" is not), and booleans if they are True and False. Rows with no label
    are skipped with a note, and a continuous label is refused. Two spellings such as "A" and "a" are two classes, with
    a warning; if one is under a tenth as common as the other, it is read as a slip, with a note. Labels, domains and
    groups given as one value a row are taken by position, and a series whose index is the frame's in another order gets
    a warning. A source column that holds the very labels given is no feature. Target labels stay in their groups'
    totals and are counted once; labels that exceed an exact count are believed, with a warning.

    **Another library's classifier** may be the `method`, and the model then cannot be saved. Two kinds are refused. A
    `FrozenEstimator`, alone or inside another estimator, would get afield's encoding and not the columns that it was
    fitted on: pass it as `base`. With a target, voting, bagging, stacking or calibration round an estimator that takes
    `sample_domain` would take the mask for a class: pass the inner estimator.

    **Features.** A number is standardised on the source; a blank takes the source's mean, and adds a flag. Far values
    do not set the scale, and past four standard deviations a feature grows only as the logarithm. A date gives the
    moment, weekend, weekday and hour on the local clock, and the season if the source spans half a year; beyond the
    source's dates, the moment falls back to their middle over half their span, so no trend is carried on. A category
    gives one feature a value, despite case and spaces, and an unseen one gives none. A text gives the sublinear tf-idf
    of its words, at unit length; Chinese, Japanese, Thai and the like are cut into characters and pairs. Words and
    categories come from the target too. Tables with text, or with very many categories, become sparse, and beside text
    the other columns together weigh as much as one text column. A matrix column that is all zero in the source is
    dropped unless 5 target rows use it. `model.encoding.feature_names()` lists the features.

    **People.** With `id`, a category, word or domain is named only if 5 people have it, and a rarer word of 2 people in
    the source is hashed. A row with a blank id is a person of its own, and a target without the column has no ids.
    Without `id`, a name needs 50 rows or 2% of the rows, whichever is less, and at least 5; a hashed word needs 2
    source rows or 5 target rows. A word that is only ever capitalised, or is part of an address or a long number, needs
    10% of the rows, as does any value of a column that shows signs of people. An e-mail address or a telephone number
    is never a category. A share of the target is of no fewer rows than the source has, and a domain that falls short
    appears as "unnamed 1". A column shows signs of people if more than 12 of its rarer values recur, and rows that
    share a value nearly always share their label, or agree on two other columns, or the target's values are not the
    source's, or it is a category with a heading such as "patient". Serial or long whole numbers whose repeats share
    their label are left out. These rules count rows and not weights, as a row of weight 1,000 may be one respondent.
    The exception is a table of cells with counts, fitted with no source, which is encoded as its people would be one to
    a row: it has whole weights and up to 100,000 rows, each another combination of three or more columns (groups
    included), and over half of all combinations are there. In other tables with no source, whole weights set only the
    numbers' means and scales.

    Examples
    --------
    >>> import afield
    >>> import pandas as pd
    >>> disease = ["well"] * 20 + ["ill", "well"] * 10 + ["ill"] * 20
    >>> source = pd.DataFrame({"age": range(20, 80), "disease": disease})
    >>> target = pd.DataFrame({"age": range(30, 90), "ward": [age // 5 for age in range(30, 90)]})
    >>> totals = {ward: {"ill" if ward >= 12 else "well": 5} for ward in range(6, 18)}
    >>> model = afield.fit(source, "disease", target=target, group="ward", totals=totals)
    >>> model.predict(pd.DataFrame({"age": [35, 80]})).tolist()
    ['well', 'ill']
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
        note_held_rows(fitted.predictor)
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
