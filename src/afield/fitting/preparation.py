"""From tables to a problem, with the checks of their columns. `fit` and `compare` share these steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from afield.arrays import Array
from afield.diagnostics.column_changes import ChangeCheck, ColumnProfile, profile_columns, warn_of
from afield.diagnostics.leakage import find_leakage
from afield.diagnostics.records import ColumnFinding
from afield.encoding.columns.category import CategoryColumn, may_be_named
from afield.encoding.columns.vocabulary import COMMON, MANY_ROWS_EACH
from afield.encoding.encoding import Encoding, MatrixEncoding, TableEncoding
from afield.encoding.features import ColumnOptions, RowRoles, fit_encoding
from afield.encoding.kinds import SourceColumn
from afield.encoding.people import SourceSample
from afield.encoding.scores import AnyEncoding, ScoredEncoding, for_source, own_encoding
from afield.encoding.target_columns import with_target_columns
from afield.errors import InputError, listing
from afield.fitting.bases import Base
from afield.fitting.engine import Engine
from afield.fitting.inputs import Source, Target
from afield.fitting.label_columns import recoded_labels
from afield.io.table import Table
from afield.messages import note, warn
from afield.names import name_text
from afield.problem.building import build_problem, check_size, person_codes
from afield.problem.classes import class_codes, settle_classes
from afield.problem.problem import GivenBase, Problem, scores_as_base
from afield.totals.groupings import match_groupings
from afield.totals.groups import Groups

SOURCE_ONLY_REMEDY = (
    "The source has it. If it says where rows come from, name it with --domain; if not, leave it out with --ignore."
)
NO_COLUMNS = TableEncoding((), (), (), sparse=False, dtype="float64")


@dataclass(frozen=True, eq=False)
class Prepared:
    encoding: AnyEncoding
    problem: Problem
    profiles: tuple[ColumnProfile, ...]
    findings: tuple[ColumnFinding, ...]


def prepare(
    source: Source,
    target: Target | None,
    options: ColumnOptions,
    engine: Engine | None = None,
    base: Base | None = None,
) -> Prepared:
    """The problem that a learner sees, with warnings about columns that look wrong."""
    engine = engine or Engine()
    people, target_people = person_codes(source.people, None if target is None else target.people)
    classes = _classes(source, target, base)
    check_size(0 if target is None else len(target.table), len(classes))
    matched: tuple[Groups, ...] = ()
    if target is not None:
        known = None if target.labels is None else class_codes(target.labels, classes, "target_labels")
        weights = None if target.weights is None or (target.weights == 1).all() else target.weights
        matched = match_groupings(target.groupings or (), classes, weights, known)
        if base is None or base.contents is None:
            target = _without_recoded_labels(source, target, options, matched, known)
    encoding: AnyEncoding
    findings: list[ColumnFinding] = []
    given = None
    if base is not None and (earlier := base.contents) is not None:
        encoding = earlier.encoding
        profiles = earlier.profiles
        if target is not None:
            findings = _changes(own_encoding(encoding), profiles, target.table.sample)
        given = GivenBase(base.name, earlier.predictor, earlier.grouped_predictor)
    else:
        roles = RowRoles(source.labels, people, target_people)
        if target is not None:
            groups = [grouping.group for grouping in target.groupings or ()]
            roles = replace(roles, target_weights=target.weights, target_groups=groups)
        encoding = _encode(source, target, options, roles, base)
        profiles = ()
        if isinstance(encoding, TableEncoding) and encoding.columns:
            tables = source.tables or ([] if target is None else [target.table])
            profiles = profile_columns(encoding, [table.sample for table in tables])
            if source.tables and target is not None:
                target.table.require(encoding.columns, SOURCE_ONLY_REMEDY)
                encoding, findings = _without_recoded(encoding, _changes(encoding, profiles, target.table.sample))
                encoding = with_target_columns(encoding, target.table, target.own_columns, options, target_people)
        if base is not None:
            tables = source.tables or ([] if target is None else [target.table.without(target.not_features)])
            scorer = base.scorer(classes, tables[0].names if tables else ())
            encoding = ScoredEncoding(encoding, scorer, tuple(map(name_text, classes)))
            encoding = encoding if target is None else encoding.fitted(target.table.sample)
            given = scores_as_base(base.name, len(encoding.feature_names()), len(classes))
    _note_unused(source, target, encoding, base)

    own = own_encoding(encoding)
    # A new encoding has judged a table's numbers already, before it scaled them.
    is_judged = isinstance(own, TableEncoding) and bool(own.measured) and (base is None or base.contents is None)
    no_rows = np.empty((0, len(encoding.feature_names())))
    problem = build_problem(
        engine.features(for_source(encoding), source.tables) if source.tables else no_rows,
        source.labels,
        domain=source.domains,
        weights=source.weights,
        target=None if target is None else engine.features(encoding, [target.table]),
        matched=matched,
        target_weights=None if target is None else target.weights,
        target_labels=None if target is None else target.labels,
        base=given,
        classes=classes,
        people=people,
        target_people=target_people,
        histogram=False if is_judged and options.histogram is None else options.histogram,
    )
    if isinstance(own, TableEncoding):
        findings = [*(find_leakage(own, problem) if source.tables else ()), *findings]
        problem = replace(problem, columns=own.layout())
        if is_judged and own.histogram:
            problem = replace(problem, histogram=not problem.source_rows.sparse)
    warn_of(findings)
    aliases = domain_aliases(source)
    problem = replace(problem, domain_names=tuple(aliases.get(name, name) for name in problem.domain_names))
    used = set(own.columns)
    return Prepared(encoding, problem, tuple(each for each in profiles if each.name in used), tuple(findings))


def _classes(source: Source, target: Target | None, base: Base | None) -> Array:
    if base is not None and base.classes is not None:
        return base.classes
    scored = [] if base is None else list(base.scores)
    if target is None:
        return settle_classes(source.labels, scored=scored)
    return settle_classes(source.labels, target.groupings or (), target.weights, scored, target.labels)


def _without_recoded_labels(
    source: Source, target: Target, options: ColumnOptions, matched: Sequence[Groups], known: Array | None
) -> Target:
    """No source vouches for the columns that only the target has. One whose kind the user gave is a feature."""
    names = target.own_columns if source.tables else target.table.without(target.not_features).names
    table = target.table.select(target.table.positions(names)).without(options.kinds)
    # With no source, a column that fits a few labels may simply be the best that there is.
    found = recoded_labels(table, matched, known if source.tables else None)
    for name in found:
        warn(
            f"The column {name!r} of the target matches what is known of its labels, so it is taken for the label in "
            f"another coding, and is no feature. If it is known when predicting, keep it with --kind {name}=category."
        )
    own_columns = [name for name in target.own_columns if name not in found]
    return replace(target, own_columns=own_columns, not_features=[*target.not_features, *found])


def _encode(
    source: Source, target: Target | None, options: ColumnOptions, roles: RowRoles, base: Base | None
) -> Encoding:
    """The encoding of the source's columns, or else of the target's. Beside a base, there need be none."""
    if source.tables or target is not None:
        table = None if target is None else target.table.without(() if source.tables else target.not_features)
        return fit_encoding(source.tables, table, options, roles, may_be_empty=base is not None)
    if base is None or base.columns:
        return NO_COLUMNS
    if not hasattr(base.classifier, "n_features_in_"):
        raise InputError("The base does not say which columns it takes. Give the target's rows too.")
    return MatrixEncoding(base.classifier.n_features_in_)


def _changes(encoding: Encoding, profiles: Sequence[ColumnProfile], sample: Table) -> list[ColumnFinding]:
    if isinstance(encoding, TableEncoding) and sample.matrix is None:
        encoding.positions_in(sample)  # which refuses a missing column, with its remedy
    check = ChangeCheck(encoding, profiles)
    check.add(sample)
    return check.findings("the target")


def _note_unused(source: Source, target: Target | None, encoding: AnyEncoding, base: Base | None) -> None:
    tables = [] if target is None else [target.table.without(target.not_features)]
    if base is not None and base.contents is not None:
        reason = "the base, an afield model, was fitted without"
        tables += source.tables
    elif source.tables:
        reason = "the source does not have"
        tables = [table.without(source.tables[0].names) for table in tables]
    else:
        return
    if unused := dict.fromkeys(name for table in tables for name in table.without(encoding.columns).names):
        note(f"Not used, as {reason} them: {listing(unused)}.")


def domain_aliases(source: Source) -> dict[str, str]:
    """A number to go by, for each domain that may be one person or a few. The rule is that of a category."""
    if source.domains is None:
        return {}
    table = Table(pa.table({"domain": pa.array(source.domains, pa.large_string())}), "the domains")
    column = table.column("domain")
    encoder = CategoryColumn("domain", (), (), ())
    names_people = SourceSample([table], source.labels).names_people(encoder, SourceColumn([table], [0]), None)
    counts = encoder.count(column, person_codes(source.people)[0])
    hidden = np.flatnonzero(~may_be_named(counts, COMMON if names_people else MANY_ROWS_EACH))
    names = map(name_text, counts.terms.take(hidden).to_pylist())
    return {name: f"unnamed {number}" for number, name in enumerate(names, 1)}


def _without_recoded(
    encoding: TableEncoding, findings: list[ColumnFinding]
) -> tuple[TableEncoding, list[ColumnFinding]]:
    """If every column is recoded, all stay, as there would be no model without them."""
    recoded = {finding.column for finding in findings if finding.is_recoded}
    if len(recoded) == len(encoding.columns):
        return encoding, findings
    told = [
        replace(each, text=f"{each.text} The model leaves it out.") if each.is_recoded else each for each in findings
    ]
    return encoding.without(recoded), told
