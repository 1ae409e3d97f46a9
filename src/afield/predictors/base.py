"""What every predictor does."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import fields, is_dataclass

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.matrices import batches, is_sparse, softmax
from afield.numerics.threads import on_threads

SOURCE_ROWS = "source rows"
TARGET_ROWS = "target rows"

FEW_COLUMNS = 256
CACHED_ENTRIES = 2**18
FEWEST_THREADED_BATCHES = 4


class Predictor(ABC):
    """Scores rows, one column a class. Subclasses are frozen dataclasses whose fields are all that gets saved."""

    @abstractmethod
    def score_batch(self, X: Matrix) -> Array:
        """(n, k) scores of a few float64 rows, dense or CSR. Each row is scored on its own."""

    def score_sharing(self, X: Matrix, shared: dict[Hashable, Array]) -> Array:
        """`score_batch` as a part of a blend, whose parts keep in `shared` what they read of these rows."""
        return self.score_batch(X)

    @abstractmethod
    def working_width(self) -> int:
        """About how many numbers a row needs while it is scored."""

    def expect(self, rows: int) -> None:  # noqa: B027
        """Get ready to score so many rows, in batches."""

    def holds(self) -> frozenset[str]:
        """Whose rows, or near copies of them, the arrays contain: `SOURCE_ROWS`, `TARGET_ROWS`, both or neither."""
        return frozenset()

    def scores(self, X: Matrix) -> Array:
        """(n, k) scores of any number of rows, in bounded memory. A learner's final predictor gives logits."""
        return self._in_batches(self.score_batch, X)

    def proba(self, X: Matrix) -> Array:
        return self._in_batches(lambda batch: softmax(self.score_batch(batch)), X)

    def _in_batches(self, work: Callable[[Matrix], Array], X: Matrix) -> Array:
        width = max(self.working_width(), 1 if is_sparse(X) else X.shape[1])
        # With few columns the time goes on passes over the scores, which are quickest while they stay in cache.
        entries = CACHED_ENTRIES if X.shape[1] <= FEW_COLUMNS else None
        parts = list(batches(X.shape[0], width, entries)) or [slice(0, 0)]

        def score(part: slice) -> Array:
            return work(X[part].astype(np.float64, copy=False))

        if len(parts) == 1:
            return score(parts[0])
        for inner in parts_of(self):
            if isinstance(inner, Predictor):
                inner.expect(X.shape[0])
        return np.concatenate(on_threads(score, parts, len(parts) >= FEWEST_THREADED_BATCHES))


def scores_of_each(predictors: Sequence[Predictor], X: Matrix) -> Array:
    """(n, predictors, k)."""
    return np.stack([predictor.scores(X) for predictor in predictors], axis=1)


def parts_of(value: object) -> Iterator[object]:
    """A dataclass, such as a predictor, and all that is inside it, outermost first."""
    yield value
    if is_dataclass(value) and not isinstance(value, type):
        value = tuple(getattr(value, field.name) for field in fields(value))
    for part in value if isinstance(value, tuple) else ():
        yield from parts_of(part)
