"""Values to JSON and a list of arrays, and back.

None, booleans, integers, finite floats and strings are themselves, and a tuple is a list. Anything else is an
object whose first key says what it is.
"""

import math
from collections.abc import Sequence
from dataclasses import fields
from importlib import import_module
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.errors import InputError
from afield.model.archive_forms import FORMS

_FORM_NAMES = {f"afield.{home}": name for name, home in FORMS.items()}


class Packer:
    """Turns values into JSON, gathering their arrays. An array that is used twice is kept once."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._positions: dict[int, int] = {}

    def pack(self, value: Any) -> Any:
        if isinstance(value, np.integer | np.floating | np.bool_):
            # A NumPy number promotes arrays differently from Python's, so its type is kept.
            return {"number": self.pack(value.item()), "type": value.dtype.name}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, tuple):
            return [self.pack(item) for item in value]
        if isinstance(value, np.ndarray):
            return self._pack_array(value)
        if getattr(value, "format", None) == "csr":
            parts = self.pack((value.data, value.indices, value.indptr))
            return {"csr": parts, "shape": [int(length) for length in value.shape]}
        name = form_name(value)
        return {"form": name, "fields": {field.name: self.pack(getattr(value, field.name)) for field in fields(value)}}

    def _pack_array(self, array: Array) -> Any:
        if array.dtype.hasobject:
            return {"objects": self.pack(tuple(array.ravel())), "shape": list(array.shape)}
        if id(array) not in self._positions:
            self._positions[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"array": self._positions[id(array)]}


class UnknownFormError(Exception):
    """A form, or a field of one, that this release does not have."""


def unpack(packed: Any, arrays: Sequence[Array]) -> Any:
    """The value that `Packer.pack` was given."""
    match packed:
        case None | int() | float() | str():
            return packed
        case list():
            return tuple(unpack(item, arrays) for item in packed)
        case {"float": str(text)}:
            return float(text)
        case {"number": number, "type": str(name)} if np.dtype(name).kind in "biuf":
            return np.dtype(name).type(unpack(number, arrays))
        case {"array": int(position)}:
            return arrays[position]
        case {"objects": list(items), "shape": list(shape)}:
            return np.fromiter(unpack(items, arrays), dtype=object).reshape(shape)
        case {"csr": list(parts), "shape": list(shape)}:
            from scipy import sparse

            matrix = sparse.csr_array(unpack(parts, arrays), shape=tuple(shape))
            matrix.check_format(full_check=True)  # SciPy's products trust the indices
            return matrix
        case {"form": str(name), "fields": dict(values)}:
            form = form_class(name)
            for unknown in values.keys() - {field.name for field in fields(form)}:
                raise UnknownFormError(f"{name}.{unknown}")
            return form(**{field: unpack(value, arrays) for field, value in values.items()})
    raise ValueError("a value of no known kind")


def form_name(value: object) -> str:
    kind = f"{type(value).__module__}.{type(value).__qualname__}"
    if kind not in _FORM_NAMES:
        raise InputError(
            f"A model file cannot hold a {kind}. It holds afield's own methods, with labels that are text, "
            "numbers or booleans."
        )
    return _FORM_NAMES[kind]


def form_class(name: str) -> Any:
    if name not in FORMS:
        raise UnknownFormError(name)
    module, _, class_name = FORMS[name].rpartition(".")
    return getattr(import_module(f"afield.{module}"), class_name)
