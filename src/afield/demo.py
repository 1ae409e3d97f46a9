"""A tour that needs no download, on invented patients: three hospitals as the source, and a fourth as the target."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

from afield.arrays import Array
from afield.errors import InputError
from afield.fitting.fit import fit
from afield.io.writing import write_table
from afield.numerics.counts import share_offset
from afield.numerics.matrices import softmax
from afield.progress import track

PATIENTS = 3000
WARDS = 60
REFERRALS = np.array(["doctor", "emergency", "self"])


@dataclass(frozen=True)
class Demo:
    source_rows: int
    target_rows: int
    held_out_rows: int
    groups: int
    # On the held-out rows, by what was known of the target.
    accuracies: dict[str, float]
    skills: dict[str, float]


def run_demo(folder: Path) -> Demo:
    """Write the demo's CSV files to the folder, and fit on those files knowing more and more of the target."""
    rng = np.random.default_rng(0)
    source = invented_patients(rng, is_new=False).drop(columns="ward")
    source["hospital"] = rng.choice(["north", "south", "west"], PATIENTS)
    seen = invented_patients(rng, is_new=True)
    held_out = invented_patients(rng, is_new=True).drop(columns="ward")
    totals = pd.crosstab(seen["ward"], seen["disease"]).reset_index()
    tables = {"source": source, "target": seen.drop(columns="disease"), "totals": totals, "held_out": held_out}
    paths = _write(folder, tables)
    settings: dict[str, dict[str, Any]] = {
        "nothing": {},
        "totals": {"target": paths["target"], "group": "ward", "totals": paths["totals"]},
        "labels": {"target": seen.drop(columns="ward"), "target_labels": "disease"},
    }
    risks = {"trees": _shifted_trees(source, seen, held_out)}
    for name, known in track(settings.items(), "Fitting"):
        model = fit(paths["source"], "disease", domain="hospital", **known)
        risks[name] = model.predict_proba(paths["held_out"])[:, 0]
    is_ill = (held_out["disease"] == "ill").to_numpy()
    accuracies = {name: float(np.mean((risk >= 0.5) == is_ill)) for name, risk in risks.items()}
    skills = {name: float(1 - np.mean((risk - is_ill) ** 2) / is_ill.var()) for name, risk in risks.items()}
    return Demo(len(source), len(seen), len(held_out), len(totals), accuracies, skills)


def invented_patients(rng: np.random.Generator, is_new: bool) -> pd.DataFrame:
    """Wards differ in whom they take. At the new hospital, emergencies and the old are ill more often."""
    ward = rng.integers(WARDS, size=PATIENTS)
    age = np.clip(rng.normal(40 + 35 * ward / WARDS, 8), 18, 95).round().astype(int)
    referral = REFERRALS[np.where(rng.random(PATIENTS) < 0.7, ward % 3, rng.integers(3, size=PATIENTS))]
    is_smoker = rng.random(PATIENTS) < 0.3
    pressure = rng.normal(130, 15, PATIENTS).round()
    log_odds = (age - 60) / 30 + 1.2 * is_smoker + np.maximum(pressure - 135, 0) / 8 - 1.5
    if is_new:
        log_odds += 1.5 * (referral == "emergency") + 1.2 * (age > 65) - 0.3
    return pd.DataFrame(
        {
            "age": age,
            "smoker": np.where(is_smoker, "yes", "no"),
            "pressure": np.where(rng.random(PATIENTS) < 0.05, np.nan, pressure),
            "referral": referral,
            "ward": ward + 1,
            "disease": np.where(rng.random(PATIENTS) < expit(log_odds), "ill", "well"),
        }
    )


def _shifted_trees(source: pd.DataFrame, seen: pd.DataFrame, held_out: pd.DataFrame) -> Array:
    """The held-out rows' risks from the usual remedy: boosted trees, with a logit shift to the overall total."""
    columns = held_out.columns.drop("disease")
    taught, known, scored = (pd.get_dummies(rows[columns]) for rows in (source, seen, held_out))
    trees = HistGradientBoostingClassifier(max_leaf_nodes=8, early_stopping=True, random_state=0)
    trees.fit(taught, source["disease"])
    shares = seen["disease"].value_counts(normalize=True).sort_index().to_numpy()
    offset = share_offset(np.log(trees.predict_proba(known)), shares)
    return softmax(np.log(trees.predict_proba(scored)) + offset)[:, 0]


def _write(folder: Path, tables: dict[str, pd.DataFrame]) -> dict[str, Path]:
    """The files' names are common ones, so a file that is not the demo's own is never replaced."""
    paths = {name: folder / f"{name}.csv" for name in tables}
    for name, path in paths.items():
        header = ",".join(tables[name]).encode()
        if path.is_file() and path.read_bytes().replace(b'"', b"").splitlines()[:1] != [header]:
            raise InputError(f"{path} is not the demo's own file. Give another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    for name, path in paths.items():
        write_table(path, tables[name])
    return paths
