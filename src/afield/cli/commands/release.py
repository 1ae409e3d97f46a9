import csv
from pathlib import Path
from typing import Annotated

import typer

from afield.cli import options
from afield.cli.console import AsJson, Quiet, command_output, print_result


def run(
    rows: Annotated[Path, typer.Argument(help="The labelled rows.")],
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The private labels.")],
    classes: Annotated[
        str, typer.Option(metavar="A,B", help="Every class that a label may be. This list counts as public.")
    ],
    group: options.Group,
    output: Annotated[Path, typer.Option("--output", "-o", help="The totals file to write.")],
    epsilon: Annotated[
        float | None, typer.Option(help="The privacy to spend: less means more noise.", show_default="1")
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Release true counts, with no formal guarantee.")] = False,
    min_size: Annotated[
        int | None, typer.Option(help="With --exact, merge groups of fewer rows.", show_default="10")
    ] = None,
    encoding: options.TextEncoding = None,
    separator: options.Separator = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
    quiet: Quiet = False,
    as_json: AsJson = False,
) -> None:
    """Turn labelled rows into class totals by group, with noise that keeps each label private.

    It is run by whoever holds the labels. Each further release of the same rows spends more privacy.

    Example: afield release labelled.csv --label disease --classes ill,well --group ward -o totals.csv
    """
    with command_output(quiet):
        from afield.io.options import Reading
        from afield.privacy.release import release_totals

        totals = release_totals(
            rows,
            label=label,
            classes=[name.strip() for line in csv.reader(classes.splitlines(), skipinitialspace=True) for name in line],
            group=options.one_or_several(group),
            epsilon=epsilon,
            exact=exact,
            min_size=min_size,
            output=output,
            reading=Reading(encoding, separator, header=header, sheet=sheet),
        )
        result = {"output": output, "groups": len(totals.groups), "classes": totals.classes, "noise": totals.noise}
        text = f"Wrote {'exact' if exact else 'noisy'} totals for {len(totals.groups):,} groups to {output}."
        print_result(text, result, as_json)
