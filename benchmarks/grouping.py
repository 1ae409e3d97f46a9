"""`afield group` on a real table, against another checkout of afield, such as that of release 0.1.0.

python benchmarks/grouping.py SCORECARD OTHER_CHECKOUT [--rows 1000000] [--task weather]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from real import load_task, resampled
from timing import best_time


def group(checkout, rows, out):
    """Seconds, the number of groups, and the share of the numbers' variance that lies between groups."""
    command = [sys.executable, "-m", "afield", "group", rows, "--no-label", "--quiet", "-o", out]
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    seconds, _ = best_time(partial(subprocess.run, command, env=environment, check=True, capture_output=True), 2)
    numbers = pd.read_parquet(out).select_dtypes("number")
    groups = numbers.pop("group")
    return (
        seconds,
        groups.max(),
        1 - ((numbers - numbers.groupby(groups).transform("mean")).var() / numbers.var()).mean(),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scorecard")
    parser.add_argument("other", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--task", default="weather")
    options = parser.parse_args()
    task = load_task(options.scorecard, options.task)[1]
    with tempfile.TemporaryDirectory() as name:
        rows = Path(name) / "rows.parquet"
        resampled(task, task.seen, options.rows, jitter=True)[0].to_parquet(rows)
        ours = group(Path(__file__).resolve().parent.parent, rows, Path(name) / "ours.parquet")
        theirs = group(options.other, rows, Path(name) / "theirs.parquet")
    form = "{:.1f} s, {:,} groups that explain {:.1%}"
    print(
        f"group, {options.rows:,} rows: afield {form.format(*ours)} | the other checkout {form.format(*theirs)} "
        f"| {theirs[0] / ours[0]:.2f}x as fast"
    )


if __name__ == "__main__":
    main()
