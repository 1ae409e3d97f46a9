"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from afield.errors import InputError

FILES_PANEL = "How files are written (worked out from each file unless given)"
COLUMNS_PANEL = "Columns"
TOTALS_PANEL = "How the totals are laid out (worked out from their numbers unless given)"

Group = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Each row's group. Repeat it for each column that keys the totals."),
]
TotalsFile = Annotated[
    list[Path] | None,
    typer.Option("--totals", metavar="FILE", help="Each group's class totals. Repeat it for more groups or groupings."),
]
Count = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[CLASS=]COLUMN",
        help="The column of counts; repeat it for a column a class.",
        rich_help_panel=TOTALS_PANEL,
    ),
]
Denominator = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="What the counts are out of.", rich_help_panel=TOTALS_PANEL)
]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN=VALUE", help="Read only these rows. Repeatable.", rich_help_panel=TOTALS_PANEL),
]
Weight = Annotated[str | None, typer.Option(metavar="COLUMN", help="How many people each row stands for.")]
Positive = Annotated[str | None, typer.Option(metavar="CLASS", help="The class that --threshold applies to.")]
Threshold = Annotated[
    float | None, typer.Option(help="Predict the --positive class wherever its probability is at least this.")
]

Id = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Whose row it is, where a person has several.", rich_help_panel=COLUMNS_PANEL),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Leave a column out. Repeatable.", rich_help_panel=COLUMNS_PANEL),
]
Kinds = Annotated[
    list[str] | None,
    typer.Option(
        "--kind",
        metavar="COLUMN=KIND",
        help="number, date, category or text. Repeatable.",
        rich_help_panel=COLUMNS_PANEL,
    ),
]
Unknown = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=CODE", help="A code for unknown, such as 999. Repeatable.", rich_help_panel=COLUMNS_PANEL
    ),
]

# One for each field of afield.Reading, in its order.
TextEncoding = Annotated[str | None, typer.Option(metavar="NAME", help="Such as cp1250.", rich_help_panel=FILES_PANEL)]
Separator = Annotated[
    str | None, typer.Option(metavar="CHAR", help="What separates cells.", rich_help_panel=FILES_PANEL)
]
Decimal = Annotated[str | None, typer.Option(metavar="MARK", help="A point or a comma.", rich_help_panel=FILES_PANEL)]
DayFirst = Annotated[
    bool | None, typer.Option("--day-first/--month-first", help="How to read 01/02/2024.", rich_help_panel=FILES_PANEL)
]
Header = Annotated[bool, typer.Option(help="Without one, columns are named 1, 2, 3...", rich_help_panel=FILES_PANEL)]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="A workbook's sheet.", rich_help_panel=FILES_PANEL)]


def by_column(pairs: Sequence[str] | None, option: str) -> dict[str, list[str]]:
    """The values of a repeated COLUMN=VALUE option, for each column."""
    values: dict[str, list[str]] = {}
    for pair in pairs or ():
        column, sign, value = pair.rpartition("=")
        if not sign:
            raise InputError(f"{option} takes a column and a value, as COLUMN=VALUE, not {pair!r}.")
        values.setdefault(column, []).append(value)
    return values


def totals_tables(
    files: list[Path] | None, count: list[str] | None, denominator: str | None, where: list[str] | None
) -> Any:
    """--totals with the options that go with it, as the library's `totals`."""
    if not files:
        if count or denominator or where:
            raise InputError("--count, --denominator and --where say how to read totals. Give those with --totals.")
        return None
    from afield.totals.totals import TotalsTable

    return TotalsTable(files, count=count, denominator=denominator, where=by_column(where, "--where"))


def kinds_by_column(pairs: Sequence[str] | None) -> dict[str, str]:
    return {column: kinds[-1] for column, kinds in by_column(pairs, "--kind").items()}


def one_or_several(columns: list[str] | None) -> str | list[str] | None:
    """A repeatable column option, as the library takes it."""
    return None if not columns else columns[0] if len(columns) == 1 else columns


def value_files(*names: str | None) -> list[str]:
    """Those of these column options that name a file of one value a row."""
    return [name for name in names if name and name.lower().endswith(".npy")]
