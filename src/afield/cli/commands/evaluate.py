from pathlib import Path
from typing import Annotated

import typer

from afield.cli import options
from afield.cli.console import AsJson, Quiet, command_output, print_result


def run(
    model: options.ModelOrScores,
    rows: Annotated[list[Path], typer.Argument(help="Rows that the model was not fitted to. Several files stack.")],
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="The true labels. Blanks are skipped.")] = None,
    group: options.Group = None,
    totals: options.TotalsFile = None,
    count: options.Count = None,
    denominator: options.Denominator = None,
    where: options.Where = None,
    weight: options.Weight = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 1 if there is a problem, as for a scheduled job.")
    ] = False,
    positive: Annotated[
        str | None,
        typer.Option(
            metavar="CLASS",
            help="The class of recall, precision, AUC and --threshold. By default, of two, the larger number or the "
            "rarer name.",
        ),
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
    """Measure a model on a labelled sample, or estimate its scores without labels. Lists any problems.

    Problems are a stale model, totals or labels that it cannot explain, and columns that have moved or been recoded.

    Each must be beyond chance, and large enough to act on.

    Example: afield evaluate heart.afield sample.csv --label disease

    Example: afield evaluate heart.afield rows.csv --group ward --totals totals.csv --strict

    Example: afield evaluate ill=risk rows.csv --group ward --totals totals.csv
    """
    with command_output(quiet):
        from afield.evaluation.evaluate import evaluate
        from afield.io.options import Reading

        result = evaluate(
            options.model_or_scores(model),
            rows,
            label,
            group=options.one_or_several(group),
            totals=options.totals_tables(totals, count, denominator, where),
            weight=weight,
            positive=positive,
            threshold=threshold,
            reading=Reading(encoding, separator, decimal, day_first, header, sheet),
        )
        print_result(str(result), result.to_dict(), as_json)
    if strict and result.problems:
        raise typer.Exit(1)
