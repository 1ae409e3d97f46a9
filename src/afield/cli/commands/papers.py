from pathlib import Path
from typing import Annotated

import typer

from afield.cli.console import AsJson, Quiet, command_output, print_result


def run(
    data: Annotated[Path, typer.Argument(help="A folder of the public data sets: see docs/papers.md.")],
    paper: Annotated[str | None, typer.Option(metavar="NAME", help="exemplars or multistlp. By default both.")] = None,
    table: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="1 or 2 (exemplars); 10 to 13 or sensitivity (multistlp). Repeatable."),
    ] = None,
    task: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Such as 'r vs s'. Repeatable.")] = None,
    plots: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Write the sensitivity plots there.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Fewer rows, folds and values: a check that it runs.")] = False,
    quiet: Quiet = False,
    as_json: AsJson = False,
) -> None:
    """Rerun the two papers' experiments, and print our figures beside the published ones.

    Example: afield papers data/ --table 10 --task "r vs s"
    """
    with command_output(quiet):
        from afield.messages import warn
        from afield.papers.rerun import rerun

        finished = []
        for result in rerun(data, paper=paper, tables=table or (), tasks=task or (), plots=plots, quick=quick):
            finished.append(result.to_dict())
            if not as_json:
                typer.echo(f"{result}\n")
        if quick:
            warn("A quick run uses few rows and folds, so its figures cannot be compared with the published ones.")
        if as_json:
            print_result("", finished, as_json)
