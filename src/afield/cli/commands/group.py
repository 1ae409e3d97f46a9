from pathlib import Path
from typing import Annotated

import typer

from afield.cli import options
from afield.cli.console import AsJson, Quiet, command_output, print_result
from afield.errors import InputError
from afield.messages import note


def run(
    rows: Annotated[Path, typer.Argument(help="The rows to put in groups.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to write the rows with their groups.")],
    label: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column of labels, which is kept in the output but never read."),
    ] = None,
    no_label: Annotated[bool, typer.Option("--no-label", help="The rows hold no labels.")] = False,
    size: Annotated[
        int | None, typer.Option(help="About how many rows a group has.", show_default="suited to --epsilon")
    ] = None,
    epsilon: Annotated[float, typer.Option(help="The privacy that the totals will be released at.")] = 1.0,
    by: Annotated[
        str, typer.Option(help="How to form groups: by 'similarity', which teaches more, or at 'random'.")
    ] = "similarity",
    column: Annotated[str, typer.Option(help="The name of the new column.")] = "group",
    seed: Annotated[int, typer.Option(help="The same seed gives the same groups.")] = 0,
    ignore: options.Ignore = None,
    kind: options.Kinds = None,
    unknown: options.Unknown = None,
    encoding: options.TextEncoding = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
    quiet: Quiet = False,
    as_json: AsJson = False,
) -> None:
    """Form groups of similar rows from their features alone, for afield release.

    Example: afield group labelled.csv --label disease -o grouped.csv
    """
    with command_output(quiet):
        from afield.io.options import Reading
        from afield.privacy.grouping import form_groups

        if (label is not None) == no_label:
            raise InputError(
                "Groups formed from labels would give them away. Name the label's column with --label, "
                "or else say with --no-label that there is none."
            )
        groups = form_groups(
            rows,
            label=label,
            size=size,
            epsilon=epsilon,
            by=by,
            ignore=ignore or (),
            random_state=seed,
            output=output,
            column=column,
            kinds=options.kinds_by_column(kind),
            unknown=options.by_column(unknown, "--unknown"),
            reading=Reading(encoding, separator, decimal, day_first, header, sheet),
        )
        if label is not None:
            note(f"{output} still holds the labels, for afield release. Remove {label!r} from any copy that you share.")
        result = {"output": output, "rows": len(groups), "groups": int(groups.max())}
        print_result(f"Wrote {len(groups):,} rows in {groups.max():,} groups to {output}.", result, as_json)
