"""A small real shift that needs no download: upright handwritten digits as the sources, slanted ones as the target."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from afield.arrays import Array
from afield.errors import InputError
from afield.fitting.fit import fit
from afield.io.writing import write_table
from afield.progress import track

GROUP_SIZE = 10


@dataclass(frozen=True)
class Demo:
    source_rows: int
    target_rows: int
    held_out_rows: int
    accuracies: dict[str, float]  # on the held-out rows, by what was known of the target


def run_demo(folder: Path) -> Demo:
    """Write the demo's CSV files to the folder, and fit on those files knowing more and more of the target."""
    source, seen, held_out = slanted_digits()
    batch = pd.Series(np.arange(len(seen)) // GROUP_SIZE + 1, name="batch")
    tables = {
        "source": source,
        "target": seen.drop(columns="digit").assign(batch=batch),
        "totals": pd.crosstab(batch, seen["digit"]).rename(columns=str).reset_index(),
        "held_out": held_out,
    }
    paths = _write(folder, tables)
    labelled = pd.concat([source, seen.assign(slant="slanted")])
    settings: dict[str, tuple[object, dict]] = {
        "source only": (paths["source"], {"method": "source"}),
        "nothing": (paths["source"], {}),
        "rows": (paths["source"], {"target": paths["target"]}),
        "totals": (paths["source"], {"target": paths["target"], "group": "batch", "totals": paths["totals"]}),
        "labels": (labelled, {}),
    }
    accuracies = {}
    for name, (rows, known) in track(settings.items(), "Fitting"):
        predicted = fit(rows, "digit", domain="slant", **known).predict(paths["held_out"])
        accuracies[name] = float(np.mean(predicted == held_out["digit"]))
    return Demo(len(source), len(seen), len(held_out), accuracies)


def slanted_digits() -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Each digit's least slanted third, in two domains; and its most slanted third, in two random halves."""
    digits = load_digits()
    table = pd.DataFrame(digits.data.astype(int), columns=digits.feature_names).assign(digit=digits.target)
    rank = pd.Series(np.abs(_slants(digits.images))).groupby(digits.target).rank(pct=True)
    source = table.assign(slant=np.where(rank <= 1 / 6, "upright", "nearly upright"))[rank <= 1 / 3]
    target = table[rank > 2 / 3].sample(frac=1, random_state=0)
    half = len(target) // 2
    return source, target[:half].reset_index(drop=True), target[half:].reset_index(drop=True)


def _slants(images: Array) -> Array:
    """How far each image's ink moves sideways for each row down."""
    ink = images / images.sum(axis=(1, 2), keepdims=True)
    down, across = (axis - (ink * axis).sum(axis=(1, 2), keepdims=True) for axis in np.indices(images.shape[1:]))
    return (ink * down * across).sum(axis=(1, 2)) / (ink * down**2).sum(axis=(1, 2))


def _write(folder: Path, tables: dict[str, pd.DataFrame]) -> dict[str, Path]:
    """The files' names are common ones, so a file that is not the demo's own is never replaced."""
    paths = {name: folder / f"{name}.csv" for name in tables}
    for name, path in paths.items():
        if path.is_file() and path.read_bytes().replace(b'"', b"").splitlines()[:1] != [
            ",".join(tables[name]).encode()
        ]:
            raise InputError(f"{path} is not the demo's own file. Give another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    for name, path in paths.items():
        write_table(path, tables[name])
    return paths
