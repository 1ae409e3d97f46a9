"""Signs that a column names people who have several rows each, whatever it is called.

One person's rows are alike: they share a label, lie all in the source or all in the target, and agree on such things as
sex and year of birth. So the test is how much more often than by chance two rows with the same value agree.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afield.arrays import Array
from afield.encoding.columns.category import CategoryColumn
from afield.encoding.columns.text import TextColumn
from afield.encoding.columns.vocabulary import COMMON
from afield.encoding.kinds import SourceColumn, name_words
from afield.io.cells import as_text
from afield.io.table import SAMPLE_ROWS, Cells, Column, Table
from afield.numerics.sampling import spaced_positions

FEW_TERMS = 12  # so few may be months or regions, however alike their rows
ALIKE = 0.8  # Cohen's kappa
UNCHANGING = 0.97  # the same, for a trait such as year of birth
FEWEST_DISAGREEMENTS = 10  # if chance would give fewer, agreement shows nothing
NAMES_IN_A_ROW = 3
COMPARED_COLUMNS = 50
LONG_NUMBER = 10**6

_PERSONAL = re.compile(
    r"(?:.* )?(?:mrn|ssn|e ?mail|phone|(?:first|last|sur|full|user) ?name"
    r"|(?:patient|person|subject|participant|respondent|customer|client|user|member|employee|student)"
    r"(?: ?(?:id|no|nr|number|code|key|name))?)"
)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of rows that share a term which is not common."""

    first: Array
    second: Array

    @classmethod
    def sharing(cls, terms: Array, rows: Array, count: int) -> "Pairs":
        """From pairs of a term and one of the `count` rows that holds it. Empty if only a few terms recur."""
        is_rare = np.bincount(terms)[terms] < COMMON.fewest(count)
        order = np.random.default_rng(0).permutation(np.flatnonzero(is_rare))
        order = order[np.argsort(terms[order], kind="stable")]
        is_pair = terms[order[1:]] == terms[order[:-1]]
        if len(np.unique(terms[order[1:]][is_pair])) <= FEW_TERMS or is_rare.sum() > NAMES_IN_A_ROW * count:
            is_pair[:] = False
        return cls(rows[order[:-1]][is_pair], rows[order[1:]][is_pair])

    def agreement(self, codes: Array, among: Array | None = None) -> float:
        """Cohen's kappa of the pairs' codes. Chance is that of all the rows, or of those `among`."""
        population = codes if among is None else codes[among]
        shares = np.bincount(population) / max(1, len(population))
        by_chance = len(self.first) * (1 - shares @ shares)
        if by_chance < FEWEST_DISAGREEMENTS:
            return 0.0
        return float(1 - np.count_nonzero(codes[self.first] != codes[self.second]) / by_chance)


class SourceSample:
    """The rows of the sources that settle the columns' kinds, with their labels if those are known."""

    def __init__(self, sources: Sequence[Table], labels: Array | None) -> None:
        self._sources = sources
        starts = np.cumsum([0, *map(len, sources)])
        rows = np.concatenate(
            [start + spaced_positions(len(table), SAMPLE_ROWS) for start, table in zip(starts, sources, strict=False)]
        )
        self._count = len(rows)
        known = np.zeros(len(rows)) if labels is None else labels[rows]
        self._labels = np.unique(known, return_inverse=True)[1]

    def names_people(self, encoder: CategoryColumn | TextColumn, source: SourceColumn, target: Column | None) -> bool:
        """Whether the column's rarer categories or words behave as people's names would."""
        text = source.text if target is None else pa.concat_arrays([source.text, as_text(target.cells)])
        terms, rows = _held_terms(encoder, text)
        in_source = rows < self._count
        pairs = Pairs.sharing(terms[in_source], rows[in_source], self._count)
        if len(pairs.first) and isinstance(encoder, CategoryColumn) and _PERSONAL.fullmatch(name_words(encoder.name)):
            return True
        others = [codes for name, codes in self._codes.items() if name != encoder.name] if len(pairs.first) else []
        unchanging = sum(pairs.agreement(codes, pairs.first) >= UNCHANGING for codes in others)
        if pairs.agreement(self._labels) >= ALIKE or unchanging >= 2:
            return True
        in_target = (np.arange(len(text)) >= self._count).astype(np.intp)
        return target is not None and Pairs.sharing(terms, rows, len(text)).agreement(in_target) >= ALIKE

    def numbers_people(self, column: SourceColumn) -> bool:
        """Whether whole numbers are people's, which no model spells, but from which one could read labels."""
        numbers = np.empty(0) if column.numbers is None else column.numbers
        rows = np.flatnonzero(np.isfinite(numbers))
        if len(rows) < self._count / 2 or (numbers[rows] % 1).any():
            return False
        distinct, first, terms = np.unique(numbers[rows], return_index=True, return_inverse=True)
        is_long = distinct[0] >= LONG_NUMBER and distinct[-1] < 10 * distinct[0]
        is_serial = distinct[-1] - distinct[0] < 1.5 * len(distinct)
        if not (is_long or is_serial) or not FEW_TERMS < len(distinct) < len(rows) / 2:
            return False
        # A quantity may settle the label too, but then so do the values next to it.
        shares = np.bincount(self._labels) / self._count
        is_quantity = np.mean(np.diff(self._labels[rows[first]]) != 0) < 0.25 * (1 - shares @ shares)
        return not is_quantity and Pairs.sharing(terms, rows, self._count).agreement(self._labels) >= ALIKE

    @cached_property
    def _codes(self) -> dict[str, Array]:
        names = sorted(self._sources[0].names)[:COMPARED_COLUMNS]
        places = zip(*(table.require(names) for table in self._sources), strict=True)
        columns = [SourceColumn(self._sources, own) for own in places]
        return {column.name: pc.dictionary_encode(column.text).indices.to_numpy() for column in columns}


def _held_terms(encoder: CategoryColumn | TextColumn, text: Cells) -> tuple[Array, Array]:
    """Pairs of a term's number and a row that holds it."""
    if isinstance(encoder, TextColumn):
        return encoder.held_words(text)
    encoded = pc.dictionary_encode(text)
    keys = np.array(encoder.keys(encoded.dictionary.to_pylist()), dtype=object)
    return np.unique(keys, return_inverse=True)[1][encoded.indices.to_numpy()], np.arange(len(text))
