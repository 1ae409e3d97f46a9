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
    typer.Option(
        "--totals",
        metavar="FILE",
        help="Each group's class totals, as counts or shares. Repeat it for more groups, or for other groupings "
        "of the same rows.",
    ),
]
Count = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[CLASS=]COLUMN",
        help="The totals' column of counts. Where each class has a column, repeat it as CLASS=COLUMN.",
        rich_help_panel=TOTALS_PANEL,
    ),
]
Denominator = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="The totals' column that says what the counts are out of.", rich_help_panel=TOTALS_PANEL
    ),
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=VALUE",
        help="Read only those rows of the totals that have this value. Repeatable.",
        rich_help_panel=TOTALS_PANEL,
    ),
]
Weight = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN",
        help="How many people each row stands for; totals then count people. A model remembers this column, and "
        "uses it wherever rows have it.",
    ),
]
Positive = Annotated[str | None, typer.Option(metavar="CLASS", help="The class that --threshold applies to.")]
Threshold = Annotated[
    float | None, typer.Option(help="Predict the --positive class wherever its probability is at least this.")
]

Id = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN",
        help="Whose row it is, where a person has several. It is never a feature, and a person's rows stay "
        "together in every fold.",
        rich_help_panel=COLUMNS_PANEL,
    ),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN", help="A column that is not to be a feature. Repeatable.", rich_help_panel=COLUMNS_PANEL
    ),
]
Kinds = Annotated[
    list[str] | None,
    typer.Option(
        "--kind",
        metavar="COLUMN=KIND",
        help="Read a column as a number, date, category or text, where the kind that afield finds is wrong. "
        "Repeatable.",
        rich_help_panel=COLUMNS_PANEL,
    ),
]
Unknown = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=CODE",
        help="A value that means unknown in a column, such as age=999. Repeatable.",
        rich_help_panel=COLUMNS_PANEL,
    ),
]
Histogram = Annotated[
    bool | None,
    typer.Option(
        help="Whether all columns are counts or pixels in one unit, which keep their proportions. By default they are "
        "if there are 32 or more, none negative, and all of about one size.",
        rich_help_panel=COLUMNS_PANEL,
    ),
]

# One for each field of afield.Reading, in its order.
TextEncoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The encoding of text files, such as cp1250.", rich_help_panel=FILES_PANEL),
]
Separator = Annotated[
    str | None, typer.Option(metavar="CHAR", help="The character that separates cells.", rich_help_panel=FILES_PANEL)
]
Decimal = Annotated[
    str | None, typer.Option(metavar="MARK", help="The decimal mark: a point or a comma.", rich_help_panel=FILES_PANEL)
]
DayFirst = Annotated[
    bool | None,
    typer.Option(
        "--day-first/--month-first",
        help="Whether 01/02/2024 is in February or in January.",
        rich_help_panel=FILES_PANEL,
    ),
]
Header = Annotated[
    bool,
    typer.Option(
        help="Whether files have a row of names. Without one, columns are named 1, 2, 3...", rich_help_panel=FILES_PANEL
    ),
]
Sheet = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which of a workbook's sheets to read.", rich_help_panel=FILES_PANEL)
]

ModelOrScores = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A file that afield fit wrote; or the columns that hold another model's probabilities, as CLASS=COLUMN, "
        "with commas between.",
    ),
]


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


def model_or_scores(model: str) -> Path | dict[str, str]:
    if Path(model).exists() or "=" not in model or model.endswith(".afield"):
        return Path(model)
    return {label: columns[-1] for label, columns in by_column(model.split(","), "MODEL").items()}
