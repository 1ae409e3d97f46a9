"""From tables to a problem, with the checks of their columns. `fit` and `compare` share these steps."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from afield.diagnostics.changes import ChangeCheck, ColumnProfile, profile_columns
from afield.diagnostics.findings import ColumnFinding, warn_of
from afield.diagnostics.giveaways import find_giveaways
from afield.encoding.columns.category import CategoryColumn, may_be_named
from afield.encoding.columns.vocabulary import COMMON, MANY_ROWS_EACH
from afield.encoding.encoding import Encoding, TableEncoding
from afield.encoding.features import ColumnOptions, RowRoles
from afield.encoding.people import SourceSample
from afield.fitting.engine import Engine
from afield.fitting.inputs import Source, Target
from afield.io.table import Table
from afield.names import name_text
from afield.problem.building import build_problem, person_codes
from afield.problem.problem import Problem


@dataclass(frozen=True, eq=False)
class Prepared:
    encoding: Encoding
    problem: Problem
    profiles: tuple[ColumnProfile, ...]
    findings: tuple[ColumnFinding, ...]


def prepare(source: Source, target: Target | None, options: ColumnOptions, engine: Engine | None = None) -> Prepared:
    """The problem that a learner sees, with warnings about columns that look wrong."""
    people, target_people = person_codes(source.people, None if target is None else target.people)
    roles = RowRoles(source.labels, people, target_people)
    encoded = (engine or Engine()).encode(source.tables, None if target is None else target.table, options, roles)
    encoding = encoded.encoding
    profiles = profile_columns(encoding, encoded.source_samples)
    findings: list[ColumnFinding] = []
    if encoded.target_sample is not None and isinstance(encoding, TableEncoding):
        encoding.positions_in(encoded.target_sample)  # which refuses a missing column, with its remedy
        check = ChangeCheck(encoding, profiles)
        check.add(encoded.target_sample)
        encoding, findings = _without_recoded(encoding, check.findings("the target"))
    problem = build_problem(
        encoded.features(encoding, source.tables),
        source.labels,
        domain=source.domains,
        target=None if target is None else encoded.features(encoding, [target.table]),
        group=None if target is None else target.group,
        totals=None if target is None else target.totals,
        people=people,
        target_people=target_people,
    )
    if isinstance(encoding, TableEncoding):
        findings = [*find_giveaways(encoding, problem), *findings]
        problem = replace(problem, columns=encoding.layout())
    warn_of(findings)
    aliases = domain_aliases(source)
    problem = replace(problem, domain_names=tuple(aliases.get(name, name) for name in problem.domain_names))
    used = set(encoding.columns)
    return Prepared(encoding, problem, tuple(each for each in profiles if each.name in used), tuple(findings))


def domain_aliases(source: Source) -> dict[str, str]:
    """A number to go by, for each domain that may be one person or a few. The rule is that of a category."""
    if source.domains is None:
        return {}
    table = Table(pa.table({"domain": pa.array(source.domains, pa.large_string())}), "the domains")
    column = table.column("domain")
    form = CategoryColumn("domain", (), (), ())
    names_people = SourceSample([table], source.labels).names_people(form, [column], None)
    counts = form.count(column, person_codes(source.people)[0])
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
