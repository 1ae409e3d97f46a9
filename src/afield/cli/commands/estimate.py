import sys
from pathlib import Path
from typing import Annotated

import typer

from afield.cli import options
from afield.cli.console import AsJson, Quiet, command_output


def run(
    model: options.ModelOrScores,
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

    It writes CSV: the --by columns, then class, rows, share, low and high (the interval), least and most (the bounds).

    Example: afield estimate vote.afield voters.csv --by race --group state --totals results.csv
    """
    with command_output(quiet):
        import pyarrow as pa

        from afield.evaluation.estimate import estimate
        from afield.io.options import Reading
        from afield.io.outputs import REPORT, check_outputs, check_replaceable
        from afield.io.writing import check_table_path, write_batches, write_csv, write_json
        from afield.messages import gather_messages, note, texts_of

        output = None if output == Path("-") else output
        check_outputs([output, report], [Path(model), *rows, *(totals or ()), *options.value_files(*(group or ()))])
        check_replaceable(report, REPORT)
        check_table_path(output)
        with gather_messages() as messages:
            found = estimate(
                options.model_or_scores(model),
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
            write_estimates(report, found, texts_of(shown, warnings=True), texts_of(shown, warnings=False))
