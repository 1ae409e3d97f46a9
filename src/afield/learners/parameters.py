"""Checks on estimators' parameters."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from afield.errors import InputError


def check_number(name: str, value: object, zero: bool = False) -> None:
    if not isinstance(value, Real) or not np.isfinite(float(value)) or value < 0 or (value == 0 and not zero):
        raise InputError(f"{name} must be a number {'of 0 or more' if zero else 'above 0'}, not {value!r}.")


def check_count(name: str, value: object, others: Sequence[object] = ()) -> None:
    """A whole number from 1 up, or one of `others`."""
    if not (isinstance(value, Integral) and int(value) >= 1) and value not in others:
        alternatives = "".join(f" or {other!r}" for other in others)
        raise InputError(f"{name} must be a whole number of 1 or more{alternatives}, not {value!r}.")


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_jobs(n_jobs: object) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of threads, or -1 for one a core, not {n_jobs!r}.")


def generator(random_state: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise InputError(f"random_state must be a whole number of 0 or more, or None, not {random_state!r}.") from error
