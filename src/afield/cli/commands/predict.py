import sys
from pathlib import Path
from typing import Annotated

import typer

from afield.cli import options
from afield.cli.console import Quiet, command_output, print_result


def run(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that afield fit wrote.")],
    rows: Annotated[Path, typer.Argument(help="The rows to classify: a file, or a folder of Parquet files.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="A .csv, .tsv, .xlsx or .parquet file to write."),
    ] = None,
    group: options.Group = None,
    totals: options.TotalsFile = None,
    count: options.Count = None,
    denominator: options.Denominator = None,
    where: options.Where = None,
    weight: options.Weight = None,
    positive: options.Positive = None,
    threshold: options.Threshold = None,
    reasons: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Add each row's N largest pushes on the log odds of its prediction, or of the --positive class.",
        ),
    ] = None,
    encoding: options.TextEncoding = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
    quiet: Quiet = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the rows as JSON; with --output, how many were written.")
    ] = False,
) -> None:
    """Classify rows. Writes their columns, then `prediction`, then each class's probability.

    With --group and --totals, the probabilities are sharpened to add up to the totals, without a refit.

    With no --output, the rows go to standard output as CSV.

    Example: afield predict heart.afield rows.csv --positive ill --threshold 0.2 -o scored.csv
    """
    with command_output(quiet):
        from afield.io.options import Reading
        from afield.io.outputs import check_outputs
        from afield.io.writing import check_table_path, write_batches, write_csv, write_json
        from afield.messages import note
        from afield.model.decisions import Decision, class_position
        from afield.model.model import check_reasons, load
        from afield.model.prediction_table import scored_batches
        from afield.progress import track

        output = None if output == Path("-") else output
        check_outputs([output], [model_file, rows, *(totals or ())])
        check_table_path(output)
        reading = Reading(encoding, separator, decimal, day_first, header, sheet)
        model = load(model_file)
        if reasons is not None:
            check_reasons(reasons)
        only_explains = reasons and threshold is None
        decision = Decision() if only_explains else Decision.of(model.classes_, positive, threshold)
        explained = class_position(model.classes_, positive)
        given = options.totals_tables(totals, count, denominator, where)
        proba = None
        tables = model.batches(rows, reading)
        if group or given:
            proba = model.predict_proba(rows, options.one_or_several(group), given, weight=weight, reading=reading)
        else:
            tables = model.checked(tables)
        scored = scored_batches(model, track(tables, "Predicting"), decision, proba, reasons or 0, explained)
        if output is None:
            (write_json if as_json else write_csv)(sys.stdout.buffer, scored)
            return
        written = write_batches(output, scored)
        note(f"Wrote {written:,} rows to {output}.")
        if as_json:
            print_result("", {"output": output, "rows": written}, as_json)
