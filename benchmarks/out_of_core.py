"""A fit to a Parquet folder several times as large as the workers' memory, against the same fit in memory.

python benchmarks/out_of_core.py [auto] [source] [--gigabytes 3.2] [--worker-megabytes 500]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from timing import best_time, print_row

import afield

WORKERS = 2
COLUMNS, CLASSES, GROUP_ROWS, FILE_ROWS = 100, 5, 20, 20_000
SHIFT = 1.2


def draw(rows, shift, seed):
    """Gaussian classes, whose centres move by `shift`."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    centres = 0.2 * (fixed.normal(size=(CLASSES, COLUMNS)) + shift * fixed.normal(size=(CLASSES, COLUMNS)))
    labels = rng.integers(0, CLASSES, rows)
    return pd.DataFrame(centres[labels] + rng.normal(size=(rows, COLUMNS))).add_prefix("x"), labels


def write_folder(folder, files):
    """Rows with labels and groups, which serve one fit as its source and the other as its target; and their totals."""
    groups = np.arange(files * FILE_ROWS) // GROUP_ROWS
    counts = np.zeros((groups.max() + 1, CLASSES), dtype=int)
    for number, group in enumerate(np.split(groups, files)):
        rows, labels = draw(FILE_ROWS, SHIFT, number + 3)
        rows.assign(label=labels, group=group).to_parquet(folder / f"{number:05}.parquet", use_dictionary=False)
        np.add.at(counts, (group, labels), 1)
    return pd.DataFrame(counts)


def compare(work, fit, folder, new_rows, new_labels):
    fits = [best_time(lambda: fit(folder), 1), best_time(lambda: fit(pd.read_parquet(folder)), 1)]
    ours, theirs = ((seconds, np.mean(model.predict(new_rows) == new_labels)) for seconds, model in fits)
    gap = np.abs(np.subtract(*(model.predict_proba(new_rows) for _, model in fits))).max()
    print_row(f"{work} on the cluster", ours, "read into memory", theirs, f"| probabilities within {gap:.0e}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fits", nargs="*", default=["auto", "source"])
    parser.add_argument("--gigabytes", type=float, default=3.2)
    parser.add_argument("--worker-megabytes", type=int, default=500)
    options = parser.parse_args()
    files, limit = int(np.ceil(options.gigabytes * 1e9 / (FILE_ROWS * COLUMNS * 8))), options.worker_megabytes * 10**6
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        tempfile.TemporaryDirectory() as name,
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, memory_limit=limit, **local) as cluster,
        Client(cluster) as client,
    ):
        folder, workers = Path(name), set(client.nthreads())
        totals = write_folder(folder, files)
        size = sum(file.stat().st_size for file in folder.iterdir())
        print(
            f"{files * FILE_ROWS:,} x {COLUMNS}, {size / 1e9:.1f} GB: {size / (WORKERS * limit):.1f}x the memory of "
            f"{WORKERS} workers of {options.worker_megabytes} MB",
            flush=True,
        )
        source, labels = draw(20_000, 0, 1)
        source["label"] = labels

        def fit_auto(rows):
            return afield.fit(source, "label", target=rows, group="group", totals=totals)

        def fit_source(rows):
            return afield.fit(rows, "label", ignore="group", method="source")

        with tempfile.TemporaryDirectory() as small:  # so that no process pays for the imports
            write_folder(Path(small), WORKERS)
            fit_source(small)
        if "auto" in options.fits:
            compare("auto with totals", fit_auto, folder, *draw(20_000, SHIFT, 2))
        if "source" in options.fits:
            compare("source", fit_source, folder, *draw(20_000, 0, 2))
        print(f"Workers restarted: {len(workers - set(client.nthreads()))}")


if __name__ == "__main__":
    main()
