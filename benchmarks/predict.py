"""`afield predict` against reading and writing the same table, and its start-up against importing scikit-learn.

python benchmarks/predict.py [--rows 10000000] [--curved]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet
from timing import best_time

import afield

BATCH = 250_000
COPY = {
    "csv": "from pyarrow import csv; csv.write_csv(csv.read_csv(sys.argv[1]), sys.argv[2])",
    "parquet": "from pyarrow import parquet as p; p.write_table(p.read_table(sys.argv[1]), sys.argv[2])",
}
MEASURED = (
    "import resource, subprocess, sys; subprocess.run([sys.executable, *sys.argv[1:]], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
BARE_TYPER = "import typer; app = typer.Typer(); app.command('a')(lambda: 0); app.command('b')(lambda: 0); app()"


def draw(rows, shift, seed, curved):
    """Eight numbers and two categories, whose class centres move by `shift`. Curved classes call for a kernel."""
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < 0.4
    numbers = rng.normal(size=(rows, 8)) + ill[:, None] * np.linspace(1, 0, 8) + shift * np.linspace(-1, 1, 8)
    if curved:
        numbers[:, 7] += 2 * np.sign(numbers[:, 6]) * (2 * ill - 1)
    frame = pd.DataFrame((100 + 15 * numbers).round(2)).add_prefix("test ")
    frame["smoker"] = np.where(rng.random(rows) < 0.2 + 0.3 * ill, "yes", "no")
    frame["job"] = rng.choice(["clerk", "farmer", "nurse", "driver", "none"], rows)
    return frame.assign(disease=np.where(ill, "ill", "well"))


def write_rows(path, rows, curved):
    batches = (draw(min(BATCH, rows - start), 0.3, start + 1, curved) for start in range(0, rows, BATCH))
    first = pa.table(next(batches))
    with (csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter)(str(path), first.schema) as writer:
        writer.write_table(first)
        for batch in batches:
            writer.write_table(pa.table(batch))


def run(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, check=True).stdout


def measure(*arguments):
    """Seconds and peak megabytes. A small process starts the work, as a child inherits its parent's peak."""
    seconds, peak = best_time(lambda: run("-c", MEASURED, *arguments), 2)
    return seconds, int(peak) / (1e6 if sys.platform == "darwin" else 1e3)


def accuracy(path):
    scored = (
        csv.open_csv(path).read_next_batch() if path.suffix == ".csv" else parquet.ParquetFile(path).read_row_group(0)
    )
    return 100 * np.mean(np.array(scored["prediction"]) == np.array(scored["disease"]))


def compare(work, ours, other, theirs):
    mine, others = (best_time(lambda arguments=arguments: run(*arguments), 5)[0] for arguments in (ours, theirs))
    print(f"{work}: afield {mine:.2f} s | {other} {others:.2f} s | {mine / others:.2f}x its time", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--curved", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = folder / "model.afield"
        source, target = draw(5000, 0, 0, options.curved), draw(2000, 0.3, 1, options.curved)
        afield.fit(source, "disease", target=target, method=options.method).save(model)
        print(f"The model is {type(afield.load(model).predictor).__name__}.")
        predict = ("-m", "afield", "predict", "--quiet", model)

        write_rows(folder / "few.csv", 100, options.curved)
        compare("--help", ("-m", "afield", "--help"), "a bare Typer app", ("-c", BARE_TYPER, "--help"))
        scikit = ("-c", "import sklearn.linear_model")
        compare("predict, 100 rows", (*predict, folder / "few.csv"), "importing sklearn.linear_model", scikit)

        for ending, copy in COPY.items():
            rows, out = folder / f"rows.{ending}", folder / f"out.{ending}"
            write_rows(rows, options.rows, options.curved)
            theirs = measure("-c", f"import sys; {copy}", rows, out)
            ours = measure(*predict, rows, "-o", out)
            print(
                f"predict, {options.rows:,} rows of {ending}: afield {ours[0]:.1f} s, {ours[1]:.0f} MB, "
                f"{accuracy(out):.1f}% | pyarrow reading and writing them {theirs[0]:.1f} s, {theirs[1]:.0f} MB "
                f"| {ours[0] / theirs[0]:.2f}x its time",
                flush=True,
            )
            rows.unlink()


if __name__ == "__main__":
    main()
