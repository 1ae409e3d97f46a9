from pathlib import Path
from typing import Annotated

import typer

from afield.cli import options
from afield.cli.console import AsJson, Quiet, print_result, talking


def run(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that afield fit wrote.")],
    rows: Annotated[Path, typer.Argument(help="Rows that the model was not fitted to.")],
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="The true labels. Blanks are skipped.")] = None,
    group: options.Group = None,
    totals: options.TotalsFile = None,
    positive: Annotated[
        str | None, typer.Option(metavar="CLASS", help="The class of recall, precision and --threshold.")
    ] = None,
    threshold: options.Threshold = None,
    encoding: options.TextEncoding = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
    quiet: Quiet = False,
    as_json: AsJson = False,
) -> None:
    """Measure a model, with intervals: on a labelled sample, or against totals that it has not seen.

    Example: afield evaluate heart.afield sample.csv --label disease

    Example: afield evaluate heart.afield rows.csv --group ward --totals totals.csv
    """
    with talking(quiet):
        from afield.evaluation.evaluate import evaluate
        from afield.io.options import Reading

        result = evaluate(
            model_file,
            rows,
            label,
            group=options.one_or_several(group),
            totals=totals,
            positive=positive,
            threshold=threshold,
            reading=Reading(encoding, separator, decimal, day_first, header, sheet),
        )
        print_result(str(result), result.to_dict(), as_json)
