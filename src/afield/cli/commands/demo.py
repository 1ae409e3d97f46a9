import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from afield.cli.console import AsJson, Quiet, print_result, talking

LINES = {
    "source only": "Tuned logistic regression on the sources",
    "nothing": "afield, knowing nothing of the target",
    "rows": "afield, knowing its unlabelled rows",
    "totals": "afield, knowing totals for groups of 10",
    "labels": "afield, knowing its labels",
}


def run(
    folder: Annotated[Path, typer.Argument(help="Where to leave the demo's CSV files.")] = Path("afield-demo"),
    quiet: Quiet = False,
    as_json: AsJson = False,
) -> None:
    """See what knowing more of a target buys, on handwritten digits. Needs no download.

    Example: afield demo
    """
    # The fits' own notes would only bury the result.
    with talking(quiet, notes=False):
        from afield.demo import run_demo

        demo = run_demo(folder)
        score = {name: f"{100 * accuracy:.1f}%" for name, accuracy in demo.accuracies.items()}
        text = [
            f"Group totals, with no labels, took accuracy from {score['source only']} to {score['totals']}.",
            "",
            f"Sources: {demo.source_rows} upright digits. Target: {demo.target_rows} slanted ones.",
            f"Accuracy on {demo.held_out_rows} other slanted digits:",
            *(f"  {line:<44}{score[name]:>6}" for name, line in LINES.items()),
            "",
            "To repeat it:",
            f"  cd {shlex.quote(str(folder))}",
            "  afield fit source.csv --label digit --domain slant --target target.csv \\",
            "      --group batch --totals totals.csv -o digits.afield --report digits.html",
            "  afield predict digits.afield held_out.csv -o predictions.csv",
            "  afield evaluate digits.afield held_out.csv --label digit",
        ]
        print_result("\n".join(text), {"folder": folder, **asdict(demo)}, as_json)
