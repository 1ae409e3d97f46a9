import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from afield.cli.console import AsJson, Quiet, command_output, print_result

LINES = {
    "trees": "Boosted trees, shifted to the overall total",
    "nothing": "afield, knowing nothing of the target",
    "totals": "afield, knowing each ward's totals",
    "labels": "afield, knowing its labels",
}


def run(
    folder: Annotated[Path, typer.Argument(help="Where to leave the demo's CSV files.")] = Path("afield-demo"),
    quiet: Quiet = False,
    as_json: AsJson = False,
) -> None:
    """See what knowing more of a target buys, on a table of invented patients. Needs no download.

    Example: afield demo
    """
    # The fits' own notes would only bury the result.
    with command_output(quiet, notes=False):
        from afield.demo import run_demo

        demo = run_demo(folder)
        text = [
            f"Source: {demo.source_rows:,} invented patients of three hospitals, with their diagnoses.",
            f"Target: {demo.target_rows:,} at a fourth, which only counts the ill in each of {demo.groups} wards.",
            "",
            f"{f'On {demo.held_out_rows:,} later patients there':<46}{'accuracy':>9}{'skill':>7}",
            *(
                f"  {line:<44}{demo.accuracies[name]:>9.1%}{100 * demo.skills[name]:>7.1f}"
                for name, line in LINES.items()
            ),
            "Skill is the percentage by which the Brier score beats that of the true class shares.",
            "",
            "To repeat it:",
            f"  cd {shlex.quote(str(folder))}",
            "  afield fit source.csv --label disease --domain hospital --target target.csv \\",
            "      --group ward --totals totals.csv -o disease.afield --report disease.html",
            "  afield predict disease.afield held_out.csv --reasons 2 -o predictions.csv",
            "  afield estimate disease.afield target.csv --by smoker --group ward --totals totals.csv",
            "  afield evaluate disease.afield held_out.csv --label disease",
        ]
        print_result("\n".join(text), {"folder": folder, **asdict(demo)}, as_json)
