"""Columns that only the target has. Totals and target labels can teach what they mean; source rows are blank there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from afield.arrays import Array, Matrix
from afield.encoding.encoding import TableEncoding
from afield.encoding.features import ColumnOptions, RowRoles, fit_encoding
from afield.errors import listing
from afield.io.table import Table
from afield.messages import note, warn


@dataclass(frozen=True, eq=False)
class WiderEncoding(TableEncoding):
    """Rows may lack the `optional` columns, and are then blank in them."""

    optional: tuple[str, ...] = ()
    is_for_source: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for name in super().columns if not (self.is_for_source and name in self.optional))

    def transform(self, table: Table) -> Matrix:
        places = table.positions(self.optional)
        missing = [name for name, place in zip(self.optional, places, strict=True) if place < 0]
        if missing and table.matrix is None:
            if not self.is_for_source:
                warn(f"The model learnt from the target's {listing(missing)}, but these rows lack it. It is blank.")
            blanks = [pa.nulls(len(table))] * len(missing)
            table = replace(table, cells=pa.table([*table.cells.columns, *blanks], names=[*table.names, *missing]))
        return TableEncoding(self.measured, self.categories, self.texts, self.sparse, self.dtype).transform(table)


def with_target_columns(
    encoding: TableEncoding, target: Table, names: Sequence[str], options: ColumnOptions, people: Array | None
) -> TableEncoding:
    """With the numbers, dates and categories among these columns. A text would outweigh all that the source has."""
    if not names:
        return encoding
    table = target.select(target.require(names))
    own = fit_encoding([], table, options, RowRoles(target_people=people), may_be_empty=True)
    assert isinstance(own, TableEncoding)
    optional = replace(own, texts=()).columns
    if not optional:
        return encoding
    note(f"Only the target has {listing(optional)}, so the model learns of it there. To do without, use --ignore.")
    measured = (*encoding.measured, *own.measured)
    categories = (*encoding.categories, *own.categories)
    sparse = encoding.sparse or (own.sparse and not own.texts)
    return WiderEncoding(measured, categories, encoding.texts, sparse, encoding.dtype, optional=optional)
