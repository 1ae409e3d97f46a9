"""From probabilities to one class a row."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.names import find_name


@dataclass(frozen=True)
class Decision:
    """The likeliest class; but with a `positive` class, that one exactly where its probability reaches `threshold`."""

    positive: int | None = None
    threshold: float = 0.5

    @classmethod
    def of(cls, classes: Array, positive: Any, threshold: float | None) -> Self:
        if positive is None and threshold is None:
            return cls()
        if positive is None or threshold is None:
            raise InputError("A threshold applies to one class. Give both, as in --positive ill --threshold 0.2.")
        if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
            raise InputError(f"The threshold is a probability, from 0 to 1, not {threshold!r}.")
        return cls(class_position(classes, positive), threshold)

    def choose(self, proba: Array) -> Array:
        """Each row's class, as a column of `proba`."""
        if self.positive is None:
            return proba.argmax(axis=1)
        others = proba.copy()
        others[:, self.positive] = -1
        return np.where(proba[:, self.positive] >= self.threshold, self.positive, others.argmax(axis=1))


def class_position(classes: Array, named: Any) -> int | None:
    """Where the class is, if one was named."""
    position = None if named is None else find_name(named, classes.tolist())
    if named is not None and position is None:
        raise InputError(f"There is no class {str(named)!r}. The model's classes are {listing(classes, 12)}.")
    return position
