"""Predicting, against LightGBM on real tables, and against reading and writing the same rows.

    python benchmarks/predict.py SCORECARD frame record start explain [--task hotel weather]
    python benchmarks/predict.py SCORECARD linear [--rows 10000000]
    python benchmarks/predict.py SCORECARD kernel [--rows 500000]

frame is `predict_proba` on a million rows, record is on one row, and start is `afield predict` on 100 rows.
explain is `explain` on 5,000 rows, against LightGBM's pred_contrib.
linear and kernel are `afield predict` on a long synthetic file.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet
from real import load_task, resampled, with_categories
from timing import best_time

import afield

BATCH = 250_000
EXPLAINED_ROWS = 5000
PREDICT = ("-m", "afield", "predict", "--quiet")
COPY = {
    "csv": "from pyarrow import csv; csv.write_csv(csv.read_csv(sys.argv[1]), sys.argv[2])",
    "parquet": "from pyarrow import parquet as p; p.write_table(p.read_table(sys.argv[1]), sys.argv[2])",
}
MEASURED = (
    "import resource, subprocess, sys; subprocess.run([sys.executable, *sys.argv[1:]], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
LIGHTGBM_TREES = 200
LIGHTGBM_SCRIPT = """
import sys, lightgbm, pandas
model = lightgbm.Booster(model_file=sys.argv[1])
rows = pandas.read_csv(sys.argv[2], dtype=dict.fromkeys(sys.argv[3:], "category"))
print(rows.join(pandas.DataFrame(model.predict(rows))).to_csv(index=False))
"""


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


def long_file(folder, rows, curved):
    model = folder / "model.afield"
    source = draw(5000, 0, 0, curved)
    target = draw(2000, 0.3, 1, curved)
    method = "multistlp" if curved else "source"  # `auto` would take trees for this table
    totals = pd.crosstab(target.index // 20, target["disease"])
    afield.fit(source, "disease", target=target, group=target.index // 20, totals=totals, method=method).save(model)
    for ending, copy in COPY.items():
        path = folder / f"rows.{ending}"
        out = folder / f"out.{ending}"
        write_rows(path, rows, curved)
        theirs = measure("-c", f"import sys; {copy}", path, out)
        ours = measure(*PREDICT, model, path, "-o", out)
        print(
            f"{'kernel' if curved else 'linear'}, {rows:,} rows of {ending}: afield {ours[0]:.1f} s, {ours[1]:.0f} MB, "
            f"{accuracy(out):.1f}% | pyarrow reading and writing them {theirs[0]:.1f} s, {theirs[1]:.0f} MB "
            f"| {ours[0] / theirs[0]:.2f}x its time",
            flush=True,
        )
        path.unlink()


def fit_lightgbm(task):
    """Of about 200 trees in all, however many the classes."""
    classes = len(task.classes)
    settings = {"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}
    rows = lightgbm.Dataset(with_categories(task.rows(task.source)), task.y[task.source])
    return lightgbm.train(settings | {"verbose": -1}, rows, LIGHTGBM_TREES // settings.get("num_class", 1))


def against_lightgbm(folder, scorecard, name, work, rows):
    module, task = load_task(scorecard, name)
    afield.fit(**module.arguments(task, "natural")).save(folder / "model.afield")
    model = afield.load(folder / "model.afield")
    booster = fit_lightgbm(task)
    booster.save_model(folder / "model.txt")
    scored = task.rows(task.scored)
    theirs = booster.predict(with_categories(scored))
    both = (
        module.every_class(task, model, model.predict_proba(scored)),
        theirs if theirs.ndim == 2 else np.c_[1 - theirs, theirs],
    )
    skills = [task.scores(proba, task.scored)["skill"] for proba in both]

    def report(what, mine, others):
        print(
            f"{name}, {what}: afield {mine:.3g} s, skill {skills[0]:.1f} | LightGBM {others:.3g} s, "
            f"skill {skills[1]:.1f} | {others / mine:.2f}x as fast",
            flush=True,
        )

    def in_memory(frame, repeats):
        # LightGBM is spared the encoding: its categories are ready before the clock starts.
        peers = [partial(booster.predict, with_categories(frame), num_threads=threads) for threads in (1, 0)]
        mine = best_time(partial(model.predict_proba, frame), repeats + 1)[0]
        return mine, min(best_time(peer, repeats)[0] for peer in peers)

    if "record" in work:
        report("one row", *in_memory(scored[:1], 200))
    if "start" in work:
        scored[:100].to_csv(folder / "few.csv", index=False)
        categories = with_categories(scored).select_dtypes("category")
        ours = (*PREDICT, folder / "model.afield", folder / "few.csv")
        script = ("-c", LIGHTGBM_SCRIPT, folder / "model.txt", folder / "few.csv", *categories)
        report("a command on 100 rows", *(best_time(partial(run, *each), 3)[0] for each in (ours, script)))
    if "explain" in work:
        frame = resampled(task, task.scored, EXPLAINED_ROWS)[0]
        peer = partial(booster.predict, with_categories(frame), pred_contrib=True)
        report(f"explaining {len(frame):,} rows", best_time(partial(model.explain, frame), 2)[0], best_time(peer, 1)[0])
    if "frame" in work:
        report(f"{rows:,} rows", *in_memory(resampled(task, task.scored, rows)[0], 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scorecard")
    parser.add_argument("work", nargs="+", choices=["frame", "record", "start", "explain", "linear", "kernel"])
    parser.add_argument("--task", nargs="+", default=["hotel"])
    parser.add_argument("--rows", type=int)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for task in options.task if {"frame", "record", "start", "explain"} & set(options.work) else ():
            against_lightgbm(folder, options.scorecard, task, options.work, options.rows or 1_000_000)
        if "linear" in options.work:
            long_file(folder, options.rows or 10_000_000, curved=False)
        if "kernel" in options.work:
            long_file(folder, options.rows or 500_000, curved=True)


if __name__ == "__main__":
    main()
