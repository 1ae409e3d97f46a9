from pathlib import Path
from typing import Annotated

import typer

from afield.cli.console import AsJson, Quiet, command_output, print_result


def run(
    model: Annotated[Path, typer.Argument(help="A file written by afield fit.")],
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the model's HTML report.")] = None,
    quiet: Quiet = False,
    as_json: AsJson = False,
) -> None:
    """Check a model file, and show what the model is and what it holds.

    Example: afield inspect heart.afield
    """
    with command_output(quiet):
        from afield.io.outputs import check_outputs
        from afield.model.inspection import inspect_file
        from afield.model.model import load

        check_outputs([report], [model])
        inspection = inspect_file(model)
        if report is not None:
            load(model).report(report)
        print_result(inspection.text, inspection.data, as_json)
