from pathlib import Path
from typing import Annotated, Any

import typer

from afield.cli import options
from afield.cli.console import AsJson, Quiet, command_output, print_result
from afield.errors import InputError

PRIVACY = "What the model may hold"


def run(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Where to save the model.")],
    source: Annotated[
        list[Path] | None,
        typer.Argument(help="Labelled rows: a file, or a folder of Parquet files. Each of several is a domain."),
    ] = None,
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column to predict.")] = None,
    base: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CLASS=COLUMN|MODEL",
            help="A model to adapt, which is never refitted: the column of its probabilities, repeated for more "
            "classes; or an afield model, which -o may replace.",
        ),
    ] = None,
    domain: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="Where each source row comes from, such as its site or year. It is never a feature."
        ),
    ] = None,
    target: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH",
            help="Rows of the new population. A label column in it is never read. Repeat it to stack files.",
        ),
    ] = None,
    group: options.Group = None,
    totals: options.TotalsFile = None,
    count: options.Count = None,
    denominator: options.Denominator = None,
    where: options.Where = None,
    weight: options.Weight = None,
    method: Annotated[
        str,
        typer.Option(
            help="How to fit: auto, source, tally, exemplars, dam or multistlp; or a paper's baseline: ic-svm, "
            "tsvm-gp, stl-svm, artl, trgnb, undo-bias, subcategory or latent-domains."
        ),
    ] = "auto",
    target_out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the target's rows with predictions that use the totals.")
    ] = None,
    positive: options.Positive = None,
    threshold: options.Threshold = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML page about the fit.")] = None,
    target_labels: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="The target's column that has a few labels, and is blank where they are unknown."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="The same files and seed give the same model.")] = 0,
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="A Dask scheduler to fit on. By default, folders of Parquet files are fitted on a local cluster.",
        ),
    ] = None,
    id: options.Id = None,
    ignore: options.Ignore = None,
    kind: options.Kinds = None,
    unknown: options.Unknown = None,
    histogram: options.Histogram = None,
    exact_kernel: Annotated[
        bool,
        typer.Option(
            "--exact-kernel",
            help="Let a kernel model, and its file, hold the target's rows and the source's.",
            rich_help_panel=PRIVACY,
        ),
    ] = False,
    keep_source_rows: Annotated[
        bool,
        typer.Option(
            help="Let the model, and its file, hold source rows, as some methods must.", rich_help_panel=PRIVACY
        ),
    ] = False,
    encoding: options.TextEncoding = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
    quiet: Quiet = False,
    as_json: AsJson = False,
) -> None:
    """Fit a classifier from whatever you know: labelled rows, your own model, totals, a few labels, weights.

    Example: afield fit source.csv --label disease --target new.csv --group ward --totals totals.csv -o heart.afield

    Example: afield fit --base ill=risk --target new.csv --group ward --totals totals.csv -o heart.afield
    """
    with command_output(quiet):
        from afield.fitting.fit import fit
        from afield.fitting.methods import NEED_SOURCE_ROWS
        from afield.io.options import Reading
        from afield.io.outputs import MODEL, REPORT, check_outputs, check_replaceable
        from afield.io.writing import check_table_path, write_batches
        from afield.model.decisions import Decision
        from afield.model.inspection import model_facts
        from afield.model.model import source_rows_error
        from afield.model.prediction_table import scored_batches
        from afield.report.summary import summary_rows, summary_text

        value_files = options.value_files(label, domain, id, weight, target_labels, *(group or ()))
        given_base = _base(base or [])
        inputs = [*(source or ()), *(target or ()), *(totals or ()), *value_files]
        check_outputs([output, target_out, report], inputs)
        # The new model may replace its base, as in a monthly update.
        check_outputs([target_out, report], [given_base if isinstance(given_base, Path) else None])
        check_replaceable(output, MODEL)
        check_replaceable(report, REPORT)
        check_table_path(target_out)
        if target_out is not None and not target:
            raise InputError("--target-out writes the target's rows. Give them with --target.")
        if target_out is None and (positive is not None or threshold is not None):
            raise InputError("--positive and --threshold apply to --target-out, or to afield predict.")
        if method in NEED_SOURCE_ROWS and not keep_source_rows:
            raise source_rows_error(method)
        reading = Reading(encoding, separator, decimal, day_first, header, sheet)
        model = fit(
            source or None,
            label,
            base=given_base,
            weight=weight,
            domain=domain,
            id=id,
            target=target or None,
            group=options.one_or_several(group),
            totals=options.totals_tables(totals, count, denominator, where),
            method=method,
            ignore=ignore,
            kinds=options.kinds_by_column(kind),
            unknown=options.by_column(unknown, "--unknown"),
            histogram=histogram,
            reading=reading,
            target_labels=target_labels,
            exact_kernel=exact_kernel,
            keep_source_rows=keep_source_rows,
            random_state=seed,
            scheduler=scheduler,
        )
        model.check_savable()  # before any file is replaced
        if target_out is not None:
            decision = Decision.of(model.classes_, positive, threshold)
            tables = model.batches(target, reading)
            write_batches(target_out, scored_batches(model, tables, decision, model.target_proba_))
        model.save(output)
        if report is not None:
            model.report(report)
        # Without the warnings, which were shown as they came.
        summary = summary_text("afield model", summary_rows(model.diagnostics, model.encoding, model.predictor.holds()))
        print_result(f"{summary}\nSaved as {output}.", {"model": output, **model_facts(model)}, as_json)


def _base(given: list[str]) -> Path | dict[Any, str] | None:
    from afield.problem.classes import typed_names

    if not given:
        return None
    if len(given) == 1 and ("=" not in given[0] or Path(given[0]).is_file()):
        if not Path(given[0]).exists():
            raise InputError(f"There is no model file {given[0]}. For a column of scores, give --base CLASS=COLUMN.")
        return Path(given[0])
    pairs = [pair.rpartition("=") for pair in given]  # a class may be ">=50K"
    if not all(name and column for name, _, column in pairs) or len({pair[0] for pair in pairs}) < len(pairs):
        raise InputError("--base takes one afield model, or CLASS=COLUMN once for each class.")
    return dict(zip(typed_names([pair[0] for pair in pairs]), (pair[2] for pair in pairs), strict=True))
