"""What each tuned constant of `auto` buys: the change in the mean score when it alone is changed.

    python benchmarks/ablation.py SCORECARD [NAME ...]

SCORECARD is the folder that holds tables.py, run.py and skewed.py. A NAME is a constant's, or the start of one.
Each is scored in the setting that it is meant for: by skill on the tables, and by accuracy on the other tasks.
"""

import argparse
import sys
import warnings
from functools import cache
from importlib import import_module
from unittest.mock import patch

import numpy as np
from scorecard import without_source

from afield import Totals
from afield.learners import constants
from afield.learners.tally import start

NEVER = (1e8, 1e9)  # a ramp that stays at 0
ALWAYS = (-2.0, -1.0)

# For each setting, the value to try in place of each constant. Most switch a step off.
SOURCE_CHANGES = {
    "tables nothing": {
        "TABLE_SOURCE_ROWS": 8000,
        "SOURCE_TREES": {"extra_trees": False},
        "FINISHING_TREES": {"learning_rate": 1e-9},
        "KNOTS": 3,
        "RAMP_SIZE": 2.0,
        "BLANKS_BY_DOMAIN": NEVER,
        "LATENT_HALVINGS": 2,
        "TREE_SHARE": 1.0,
        "TREE_ROWS": 0,
        "ADDITIVE_SHARE": 0.01,
        "HELD_OUT_ROWS": 3000,
        "TABLE_SCALE_DEVIATION": 0.5,
    },
    "tasks nothing": {
        "MANY_NUMBERS": 300,
        "FEATURE_SOURCE_ROWS": 2000,
        "KERNEL_RIDGE": 2.0,
        "KERNEL_WIDTHS": (1.0, 1.0),
    },
}
TALLY_CHANGES = {
    "tables natural": {
        "CHANCE_SHARE": ALWAYS,
        "TABLE_SKILL": ALWAYS,
        "EFFECT_GAIN": 1.0,
        "EFFECT_TREES": {"learning_rate": 1e-9},
        "RANKING_LOSS": 1.0,
    },
    "tables random": {
        "CORRECTION_DEVIATION": 0.5,
        "CORRECTION_GROWTH": 0.0,
        "BASE_SLOPE_DEVIATION": 0.5,
        "GROUP_EFFECT": 0.6,
        "SCALE_PULL": 0.1,
        "EFFECT_PULL": 1e9,
        "CORRECTION_RAMP_SIZE": 0.0,
        "LEAF_TREES": {"rounds": 1},
        "DIRECTION_POWER": 0.0,
        "CORRECTION_GAIN": 0.0,
        "WRONG_BASE": NEVER,
    },
    "tables base": {"SLOPE_PRIOR": ((1.0, 0.0, 1.0),), "ECOLOGICAL_BIAS": (0.0, 0.0)},
    "tables labels": {"SHIFT_CHANCE": -1.0, "LABEL_INTERCEPT": 1.0, "SUPERVISED_LABELS": (20, 200)},
    "tables alone": {
        "FLAT_TRUST": 1.0,
        "TOTALS_TREES": {"rounds": 15},
        "TOTALS_TREES_EFFECT": 0.0,
        "TOTALS_TREES_CURVATURE": 1.0,
    },
    "tables alone-random": {"FLAT_DEVIATION": 0.1, "FLAT_KNOTS": 7, "RELEVANCE_STEPS": 0, "LEAST_RELEVANCE": 1.0},
    "tasks coarse": {
        "FEATURE_SKILL": NEVER,
        "TARGET_SKILL": NEVER,
        "FEATURE_SCALE_DEVIATION": 0.05,
        "BASE_ROWS": 1,
        "SELF_TRAINING_ROUNDS": 5,
        "SHARPNESS": 1.25,
        "RIDGE": (0.5, 0.1),
        "ANCHOR": (0.0, 0.0),
        "SOURCE_WEIGHT": 0.0,
        "NEIGHBOURS": 2,
        "UNEXPLAINED": ALWAYS,
        "KEPT_ORDER": NEVER,
        "BASE_SHARE": (0.01, 0.01),
    },
    "tasks rows": {
        "EXPLAINED": NEVER,
        "LEFT_BY_CHANCE": NEVER,
        "FREEDOM": 0.0,
        "AGREEMENT": ALWAYS,
        "START_AGREEMENT": ALWAYS,
    },
    "alone groups": {"NO_SOURCE_RIDGE": 0.5},
    "skewed rows": {"MISFIT": NEVER},
    "noisy groups": {"NOISE_DISCOUNT": 1.0},
}


@cache
def tables():
    return import_module("tables").load_tasks()


@cache
def tasks():
    return {name: load() for name, load in import_module("tasks").TASKS.items()}


def with_noise(task):
    """The same task, whose counts carry declared Gaussian noise of variance 4."""

    def groups(seen, setting):
        group, totals = type(task).groups(task, seen, setting)
        counts = totals.to_numpy() + np.random.default_rng(0).normal(0, 2, totals.shape)
        return group, Totals(tuple(totals.index), tuple(totals.columns), counts, noise=4.0)

    return patch.object(task, "groups", groups)


def scores(setting):
    """One score for each task."""
    scorecard, told = setting.split()
    if scorecard == "tables":
        return np.array([import_module("tables").score(task, told)["skill"] for task in tables().values()])
    if scorecard == "skewed":
        skewed = import_module("skewed")
        return np.array([skewed.score(tasks()[name])[told] for name in skewed.NAMES])
    if scorecard == "alone":
        return np.array([without_source(task, 0) for task in tasks().values()])
    results = []
    for task in tasks().values():
        with with_noise(task) if scorecard == "noisy" else patch.object(task, "groups", task.groups):
            results.append(import_module("run").score(task, told, "auto", 0)["afield"])
    return np.array(results)


def remembering_bases():
    """Tally's constants leave the source's model as it is, so that is fitted once for each source."""
    fit, bases = start.fit_source_blend, {}

    def remembered(problem, *arguments):
        key = (problem.source.shape, problem.labels.tobytes(), float(abs(problem.source).sum()))
        if key not in bases:
            bases[key] = fit(problem, *arguments)
        return bases[key]

    return patch.object(start, "fit_source_blend", remembered)


def print_changes(changes, starts):
    for setting, values in changes.items():
        chosen = {name: value for name, value in values.items() if name.startswith(starts)}
        usual = scores(setting) if chosen else None
        for name, value in chosen.items():
            changed = getattr(constants, name) | value if isinstance(value, dict) else value
            with patch.object(constants, name, changed):
                gains = scores(setting) - usual
            shown = {NEVER: "never", ALWAYS: "always"}.get(value, value) if isinstance(value, tuple) else value
            print(f"| `{name}` | {shown} | {setting} | {gains.mean():+.2f} | {gains.min():+.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scorecard")
    parser.add_argument("names", nargs="*", default=[""])
    options = parser.parse_args()
    sys.path.insert(0, options.scorecard)
    warnings.simplefilter("ignore")
    listed = {name for changes in (SOURCE_CHANGES, TALLY_CHANGES) for values in changes.values() for name in values}
    if unlisted := listed ^ set(filter(str.isupper, vars(constants))):
        sys.exit(f"Every constant needs one change here: {sorted(unlisted)}")
    print("| Constant | Changed to | Setting | Mean | Worst task |\n|---|---|---|---|---|")
    with remembering_bases():
        print_changes(TALLY_CHANGES, tuple(options.names))
    print_changes(SOURCE_CHANGES, tuple(options.names))


if __name__ == "__main__":
    main()
