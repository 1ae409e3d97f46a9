"""The classes of a problem: from the base's model, the source, the totals, the base's scores or the target's labels."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from afield.arrays import Array
from afield.encoding.labels import MOST_CLASSES
from afield.errors import InputError, listing
from afield.messages import note
from afield.names import distinct_names, find_name, match_names, name_text
from afield.totals.groupings import Grouping
from afield.totals.groups import named_classes, new_classes

_OPPOSITES: dict[str, Any] = {"0": 1, "1": 0, "True": False, "False": True, "yes": "no", "no": "yes"}


def settle_classes(
    labels: Array,
    groupings: Sequence[Grouping] = (),
    weights: Array | None = None,
    scored: Sequence[Any] = (),
    target_labels: Array | None = None,
) -> Array:
    """The classes, sorted. `labels` are the source's, and `scored` the classes that have a column of scores."""
    if len(labels):
        classes = _sorted_classes(labels, "The source")
        for grouping in groupings:
            if extra := new_classes(grouping.group, grouping.totals, classes, weights):
                classes = np.unique(np.concatenate([classes, np.array(extra)]))
        return classes
    given = named_by_user(scored, target_labels)
    names: list[Any] = []
    for grouping in groupings:
        names = _union(names, typed_names(named_classes(grouping.group, grouping.totals, weights)))
        names = _union(names, [name for name in given if find_name(name, grouping.totals.classes) is not None])
    # The user's own spelling and type come first.
    names = [name if at < 0 else given[at] for name, at in zip(names, match_names(names, given), strict=True)]
    if len(names) == len(given) == 1 and len(_union(with_opposite(given), names)) > len(with_opposite(given)):
        raise InputError(
            f"The totals count only {listing(names)}, and the scores or labels are only of {listing(given)}. If that "
            f"is one class, say so with --count '{given[0]}={names[0]}'. If not, give the totals a column for each."
        )
    if len(scored) > 1:
        names = _union(names, scored)
    if len(names) < 2:
        names = given or names
    if len(names) == 1 and (groupings or scored):
        names = [*names, _OPPOSITES.get(name_text(names[0]), f"not {name_text(names[0])}")]
        note(f"Only the class {name_text(names[0])!r} is named, so the other is called {name_text(names[1])!r}.")
    is_text = any(isinstance(name, str) for name in names)
    found = np.array(list(map(name_text, names)), dtype=object) if is_text else np.array(names)
    return _sorted_classes(found, "target_labels")


def named_by_user(scored: Sequence[Any], target_labels: Array | None) -> list[Any]:
    """The classes that have scores or labelled target rows."""
    labelled = [] if target_labels is None else distinct_names(target_labels)[1]
    # A column of whole numbers with blanks is one of floats.
    labelled = [int(name) if isinstance(name, float) and name.is_integer() else name for name in labelled]
    return _union(list(scored), [name for name in labelled if name_text(name)])


def with_opposite(names: list[Any]) -> list[Any]:
    """A lone class such as 1 or "yes" implies the other."""
    return [*names, _OPPOSITES[name_text(names[0])]] if len(names) == 1 and name_text(names[0]) in _OPPOSITES else names


def class_codes(labels: Array, classes: Array, what: str) -> Array:
    """Each label's position in `classes`, or -1 where it is blank."""
    codes = match_names(labels, classes)
    if unknown := [name for name in distinct_names(labels[codes < 0])[1] if name_text(name)]:
        raise InputError(
            f"{what} has unknown classes: {listing(unknown)}. The classes are {listing(classes, 10)}. "
            "Correct these labels, or leave them blank."
        )
    return codes


def typed_names(names: Sequence[Any]) -> list[Any]:
    """Names that were read as text, as whole numbers or booleans if all of them are."""
    if all(name in ("True", "False") for name in names):
        return [name == "True" for name in names]
    if all(isinstance(name, str) and re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.0+)?", name) for name in names):
        return [int(float(name)) for name in names]
    return list(names)


def _union(names: list[Any], more: Sequence[Any]) -> list[Any]:
    return names + [name for name, at in zip(more, match_names(more, names), strict=True) if at < 0]


def _sorted_classes(labels: Array, what: str) -> Array:
    codes, classes = pd.factorize(labels, sort=True)
    if (codes < 0).any():
        raise InputError(f"Source row {np.argmax(codes < 0)} (counting from 0) has no label (NaN or None).")
    if classes.dtype.kind == "f" and not (np.isfinite(classes) & (classes == np.round(classes))).all():
        raise InputError(
            f"Unknown label type: continuous, with values such as {listing(classes, 3)}. "
            "afield predicts classes, so cut the label into a few first."
        )
    if len(classes) < 2:
        found = f"only one class, {listing(classes)}" if len(classes) else "no class"
        raise InputError(f"{what} has {found}. A classifier needs at least two.")
    if what == "target_labels" and len(classes) > MOST_CLASSES:
        raise InputError(f"There are {len(classes):,} classes, and afield takes {MOST_CLASSES:,}.")
    return np.asarray(classes, dtype=labels.dtype)


def fitted_classes(classifier: Any) -> Array:
    """The classes of another library's classifier, sorted."""
    if isinstance(classifier, type) or not (hasattr(classifier, "predict") or hasattr(classifier, "predict_proba")):
        raise InputError(
            f"base cannot be a {type(classifier).__name__}. Give a fitted classifier; or to afield.fit, an afield "
            "model, its path, or the columns that hold a model's scores, as in base={'ill': 'risk'}."
        )
    classes = getattr(classifier, "classes_", None)
    if classes is None or np.ndim(classes[0]) or len(classes) < 2:
        raise InputError(
            f"The base, {type(classifier).__name__}, has no classes_ of one label. It is used as it is, so it must be "
            "a classifier that is already fitted. For any other model, give columns of its scores."
        )
    return np.sort(np.asarray(classes))
