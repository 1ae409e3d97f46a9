"""A survey whose true log odds are known."""

import numpy as np
import pandas as pd
from scipy.special import expit

RACE_EFFECTS = {"a": 0.6, "b": -1.2, "c": 0.0}


def voters(rows=2000, seed=0, states=20, shift=0.0, effects=0.0):
    """`noise` has no bearing on `vote`. The states differ in age, and by `effects` in ways that no column shows."""
    rng = np.random.default_rng(seed)
    state = rng.integers(0, states, rows)
    frame = pd.DataFrame(
        {
            "age": rng.normal(45 + 10 * state / states, 10).round(),
            "race": rng.choice(list(RACE_EFFECTS), rows, p=[0.5, 0.3, 0.2]),
            "noise": rng.normal(size=rows),
            "state": state,
            "month": rng.integers(1, 7, rows),
        }
    )
    own = effects * np.random.default_rng(0).normal(size=states)[state]
    frame["p"] = expit((frame["age"] - 50) / 8 + frame["race"].map(RACE_EFFECTS) + own + shift)
    return frame.assign(vote=np.where(rng.random(rows) < frame["p"], "yes", "no"))


def totals_by(rows, column, weight=None):
    weights = np.ones(len(rows)) if weight is None else rows[weight]
    return pd.crosstab(rows[column], rows["vote"], weights, aggfunc="sum").fillna(0)


def by_state(rows, weight=None):
    return {"group": "state", "totals": totals_by(rows, "state", weight)}
