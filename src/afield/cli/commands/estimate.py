import sys
from pathlib import Path
from typing import Annotated

import typer

from afield.cli import options
from afield.cli.console import AsJson, Quiet, talking

Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A file that afield fit wrote; or the columns that hold another model's probabilities, as CLASS=COLUMN, "
        "with commas between.",
    ),
]


def model_or_scores(model: str) -> Path | dict[str, str]:
    if Path(model).exists() or "=" not in model or model.endswith(".afield"):
        return Path(model)
    return {label: columns[-1] for label, columns in options.by_column(model.split(","), "MODEL").items()}


def run(
    model: Model,
    rows: Annotated[list[Path], typer.Argument(help="The population's rows. Several files stack.")],
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Each row's subgroup. Repeat it to cross columns.")
    ] = None,
    group: options.Group = None,
    totals: options.TotalsFile = None,
    count: options.Count = None,
    denominator: options.Denominator = None,
    where: options.Where = None,
    weight: options.Weight = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="A .csv, .tsv, .xlsx or .parquet file to write."),
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML page of the shares.")] = None,
    encoding: options.TextEncoding = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
    quiet: Quiet = False,
    as_json: AsJson = False,
) -> None:
    """Estimate each subgroup's class shares, with 95% intervals and the bounds that the totals allow.

    Example: afield estimate vote.afield voters.csv --by race --group state --totals results.csv
    """
    with talking(quiet):
        import pyarrow as pa

        from afield.evaluation.estimate import estimate
        from afield.io.options import Reading
        from afield.io.outputs import REPORT, check_outputs, check_replaceable
        from afield.io.writing import check_table_path, write_batches, write_csv, write_json
        from afield.messages import gather_messages, note

        output = None if output == Path("-") else output
        check_outputs([output, report], [Path(model), *rows, *(totals or ()), *options.value_files(*(group or ()))])
        check_replaceable(report, REPORT)
        check_table_path(output)
        with gather_messages() as messages:
            found = estimate(
                model_or_scores(model),
                rows,
                by or None,
                group=options.one_or_several(group),
                totals=options.totals_tables(totals, count, denominator, where),
                weight=weight,
                reading=Reading(encoding, separator, decimal, day_first, header, sheet),
            )
        table = pa.Table.from_pandas(found, preserve_index=False)
        if output is not None:
            note(f"Wrote {write_batches(output, [table]):,} rows to {output}.")
        if as_json or output is None:
            (write_json if as_json else write_csv)(sys.stdout.buffer, [table])
        if report is not None:
            from afield.report.estimates import write_estimates

            shown = [message for message in messages if not message.quotes_target]
            warnings = [message.text for message in shown if message.is_warning]
            write_estimates(report, found, warnings, [message.text for message in shown if not message.is_warning])
