"""What the user may give as the base: columns of scores, another library's classifier, or an afield model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.encoding.scores import ModelScores, ScoreColumns
from afield.errors import InputError, listing
from afield.io.frames import is_path
from afield.model.model import Contents, Model, load
from afield.names import match_names, name_text
from afield.problem.classes import fitted_classes


@dataclass(frozen=True, eq=False)
class Base:
    """One of `scores`, `classifier` and `contents` is set."""

    name: str
    scores: Mapping[Any, Any] = field(default_factory=dict)  # each class's column
    classifier: Any = None
    contents: Contents | None = None
    classes: Array | None = None  # a model's, which are then the problem's

    @property
    def columns(self) -> list[Any]:
        """Those that it is known to read."""
        if self.contents is not None:
            return list(self.contents.encoding.columns)
        names = list(getattr(self.classifier, "feature_names_in_", self.scores.values()))
        return [] if names[:1] == ["Column_0"] else names  # as LightGBM names the columns of an array

    def scorer(self, classes: Array, features: Sequence[str]) -> ScoreColumns | ModelScores:
        """`features` are the columns for a classifier that does not name its own."""
        if self.classifier is not None:
            order = match_names(classes, self.classifier.classes_)
            return ModelScores(self.classifier, order, tuple(self.columns or features), bool(self.columns))
        places = match_names(classes, self.scores)
        if unknown := [name for at, name in enumerate(self.scores) if at not in places]:
            raise InputError(
                f"The base names unknown classes: {listing(unknown)}. The classes are {listing(classes, 10)}. "
                "Give each as CLASS=COLUMN, or {class: column}."
            )
        if np.count_nonzero(places < 0) > 1:
            raise InputError(
                f"The base has no scores for class {listing(classes[places < 0])}. "
                "Give a column for every class, or for all but one."
            )
        columns = list(map(name_text, self.scores.values()))
        return ScoreColumns(tuple(None if at < 0 else columns[at] for at in places))


def read_base(base: Any) -> Base | None:
    if base is None:
        return None
    if isinstance(base, Mapping):
        columns = list(base.values())
        if not columns or not all(isinstance(name, str | int) for name in columns) or len(set(columns)) < len(columns):
            raise InputError("A base of scores names another column for each class, as in base={'ill': 'risk'}.")
        return Base(f"the scores in {listing(columns)}", scores=base)
    if is_path(base) or isinstance(base, Model):
        contents = (load(base) if is_path(base) else base).contents
        return Base("an earlier afield model", contents=contents, classes=contents.classes)
    return Base(f"your {type(base).__name__}", classifier=base, classes=fitted_classes(base))
