from pathlib import Path
from typing import Annotated

import typer

from afield.cli import options
from afield.cli.console import AsJson, Quiet, command_output, print_result
from afield.errors import InputError

TRIED = "What is tried"


def run(
    source: Annotated[list[Path], typer.Argument(help="Labelled rows. Each of several files is a domain.")],
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    domain: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="Where each row comes from, such as its site or year. There must be two domains or more.",
        ),
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML page of the results.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write each domain's scores as a table.")
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(
            help="What the answers go by: accuracy, balanced_accuracy, auc, log_loss or skill. By default accuracy, "
            "but skill where a class is rare."
        ),
    ] = None,
    positive: Annotated[
        str | None,
        typer.Option(
            metavar="CLASS",
            help="The class of recall, precision and AUC. By default, of two, the larger number or the rarer name.",
        ),
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A method to try, as in afield fit. Repeatable. By default auto, exemplars, dam and multistlp.",
            rich_help_panel=TRIED,
        ),
    ] = None,
    size: Annotated[
        list[int] | None,
        typer.Option(
            metavar="ROWS",
            help="About how many rows each simulated group has. Repeatable. By default 10, 30 and 100.",
            rich_help_panel=TRIED,
        ),
    ] = None,
    epsilon: Annotated[
        list[float] | None,
        typer.Option(
            help="The privacy of simulated noisy totals: less means more noise. Repeatable. By default 1.",
            rich_help_panel=TRIED,
        ),
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Try no noisy totals.", rich_help_panel=TRIED)] = False,
    by: Annotated[
        str,
        typer.Option(help="How simulated groups are formed: by 'similarity' or at 'random'.", rich_help_panel=TRIED),
    ] = "similarity",
    group: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="Each row's real group, which may be its domain. The answer on totals then goes by these. Repeat it"
            " to cross columns.",
            rich_help_panel=TRIED,
        ),
    ] = None,
    hold_out: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DOMAIN",
            help="A domain to hold out. Repeatable. By default, the five largest in turn.",
            rich_help_panel=TRIED,
        ),
    ] = None,
    together: Annotated[
        bool | None,
        typer.Option(
            "--together/--in-turn",
            help="Hold out those domains as one target; with none named, each half of them. The default where each "
            "domain lies within one group.",
            rich_help_panel=TRIED,
        ),
    ] = None,
    max_rows: Annotated[
        int,
        typer.Option(
            help="The most source rows in a fit, and the most rows of a held-out domain. Raise it before deciding a "
            "close case.",
            rich_help_panel=TRIED,
        ),
    ] = 3000,
    seed: Annotated[int, typer.Option(help="The same files and seed give the same scores.")] = 0,
    jobs: Annotated[int, typer.Option(help="How many processes to run; -1 is one a core.")] = -1,
    id: options.Id = None,
    ignore: options.Ignore = None,
    kind: options.Kinds = None,
    unknown: options.Unknown = None,
    histogram: options.Histogram = None,
    encoding: options.TextEncoding = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
    quiet: Quiet = False,
    as_json: AsJson = False,
) -> None:
    """Hold out domains: which method is best, and what would totals buy?

    Each method is told nothing of a held-out domain, then its rows, totals or labels, and is scored on other rows.

    A lead is clear if it is half a point or more, beyond chance, and shows on at least half of the targets.

    Example: afield compare source.csv --label disease --domain hospital --report compare.html

    Example: afield compare survey.csv --label vote --domain state --group state
    """
    with command_output(quiet):
        from afield.evaluation.comparison.compare import DEFAULT_EPSILONS, DEFAULT_METHODS, DEFAULT_SIZES, compare
        from afield.io.options import Reading
        from afield.io.outputs import REPORT, check_outputs, check_replaceable
        from afield.io.writing import check_table_path, write_table

        check_outputs([report, output], [*source, *options.value_files(label, domain, id, *(group or ()))])
        check_replaceable(report, REPORT)
        check_table_path(output)
        if exact and epsilon:
            raise InputError("--exact tries no noisy totals, so it takes no --epsilon. Exact totals are always tried.")
        comparison = compare(
            source,
            label,
            domain=domain,
            id=id,
            methods=[name.strip() for names in method or DEFAULT_METHODS for name in names.split(",")],
            sizes=size or DEFAULT_SIZES,
            epsilons=() if exact else epsilon or DEFAULT_EPSILONS,
            by=by,
            group=options.one_or_several(group),
            hold_out=hold_out,
            together=together,
            metric=metric and metric.replace("-", "_").lower(),
            positive=positive,
            max_rows=max_rows,
            ignore=ignore,
            kinds=options.kinds_by_column(kind),
            unknown=options.by_column(unknown, "--unknown"),
            histogram=histogram,
            reading=Reading(encoding, separator, decimal, day_first, header, sheet),
            random_state=seed,
            n_jobs=jobs,
        )
        print_result(str(comparison), comparison.to_dict(), as_json)
        if output is not None:
            write_table(output, comparison.by_domain)
        if report is not None:
            comparison.report(report)
