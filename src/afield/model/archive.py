"""The model file: an uncompressed zip of `model.json` and `arrays/<n>.npy`, with no pickle and no code.

The zip's comment ends the file, and holds the SHA-256 of every byte before the digest itself.

In the JSON, None, a boolean, an integer, a finite float and a string are themselves, and a tuple is a list. The rest::

    {"float": "inf"}                                         infinity, NaN
    {"number": 0.5, "type": "float32"}                       a NumPy number
    {"array": 3}                                             arrays/3.npy
    {"objects": ["ill", "well"], "shape": [2]}               an array of Python values
    {"csr": [data, indices, indptr], "shape": [9, 500]}      a sparse matrix
    {"form": "linear", "fields": {"weights": ...}}           a class listed in saved_classes.py
"""

import hashlib
import io
import json
import math
import os
import zipfile
from collections.abc import Sequence
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.errors import InputError
from afield.io.outputs import MODEL, check_replaceable, written_whole
from afield.model.saved_classes import FORMS

FORMAT = "afield model"
FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 2**31

MANIFEST = "model.json"
SEAL = b"sha256:"
DIGEST_LENGTH = 64

_FORM_NAMES = {f"afield.{home}": name for name, home in FORMS.items()}


def write_archive(path: str | os.PathLike[str], value: Any) -> None:
    """Save a value made of the forms in `saved_classes.FORMS`. The same value always gives the same bytes."""
    check_replaceable(path, MODEL)
    packer = Packer()
    manifest = {"format": FORMAT, "version": FORMAT_VERSION, "content": packer.pack(value)}
    text = json.dumps(manifest, allow_nan=False).encode()
    size = len(text) + sum(array.nbytes + 1024 for array in packer.arrays)  # with room for each array's headers
    if size > MAX_UNPACKED_BYTES:
        raise InputError(f"Cannot save {path}: {_too_large(size)} Fit on fewer columns, or with method 'tally'.")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(_entry(MANIFEST), text)
        for position, array in enumerate(packer.arrays):
            with archive.open(_entry(_array_name(position)), "w") as file:
                np.save(file, array, allow_pickle=False)
        archive.comment = SEAL + bytes(DIGEST_LENGTH)
    content = buffer.getbuffer()
    content[-DIGEST_LENGTH:] = _digest(content)
    with written_whole(path) as scratch:
        scratch.write_bytes(content)


def read_archive(path: str | os.PathLike[str]) -> Any:
    """The value that `write_archive` saved. A foreign, damaged, oversized or newer file raises `InputError`."""
    content = _read_bytes(path)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_size(path, sum(entry.file_size for entry in archive.infolist()))
            # The version comes first, as a later format may have another checksum.
            manifest = _read_manifest(path, archive)
            if _digest(memoryview(content)) != content[-DIGEST_LENGTH:]:
                raise _damaged(path, "its checksum does not match")
            names = map(_array_name, range(len(archive.namelist()) - 1))
            arrays = [np.lib.format.read_array(archive.open(name), allow_pickle=False) for name in names]
        return unpack(manifest["content"], arrays)
    except (InputError, ImportError):  # a broken installation is no fault of the file
        raise
    except UnknownFormError as error:
        raise _newer(path, f"it holds {str(error)!r}, which this release does not know") from error
    except Exception as error:  # zipfile, json and NumPy raise a dozen types on bad bytes
        raise _damaged(path, "it is cut short, or its contents cannot be read") from error


def _read_bytes(path: str | os.PathLike[str]) -> bytes:
    try:
        _check_size(path, Path(path).stat().st_size)
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error.strerror}.") from error
    if not content:
        raise _damaged(path, "it is empty")
    if not content.startswith(b"PK"):
        raise _foreign(path)
    return content


def _read_manifest(path: str | os.PathLike[str], archive: zipfile.ZipFile) -> Any:
    if MANIFEST not in archive.namelist():
        raise _damaged(path, f"it has no {MANIFEST}") if archive.comment.startswith(SEAL) else _foreign(path)
    manifest = json.loads(archive.read(MANIFEST))
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise _foreign(path)
    if manifest["version"] > FORMAT_VERSION:
        raise _newer(path, f"its format version is {manifest['version']}, and this release reads {FORMAT_VERSION}")
    return manifest


def _entry(name: str) -> zipfile.ZipInfo:
    """An entry that records neither the time nor the operating system."""
    entry = zipfile.ZipInfo(name)
    entry.create_system = 3  # Unix
    entry.external_attr = 0o644 << 16
    return entry


def _array_name(position: int) -> str:
    return f"arrays/{position}.npy"


def _digest(content: memoryview) -> bytes:
    return hashlib.sha256(content[:-DIGEST_LENGTH]).hexdigest().encode()


def _check_size(path: str | os.PathLike[str], size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(f"Cannot open {path}: {_too_large(size)} afield writes no such file, so check the path.")


def _too_large(size: int) -> str:
    return f"it takes {size:,} bytes unpacked, and a model file's limit is {MAX_UNPACKED_BYTES:,}."


def _foreign(path: str | os.PathLike[str]) -> InputError:
    return InputError(f"{path} is not an afield model file. Name a file written by `afield fit` or `model.save`.")


def _damaged(path: str | os.PathLike[str], sign: str) -> InputError:
    return InputError(f"{path} is truncated, damaged or altered: {sign}. Copy the model file again, or fit again.")


def _newer(path: str | os.PathLike[str], sign: str) -> InputError:
    return InputError(f"{path} was saved by a newer afield: {sign}. Upgrade afield to open it.")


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
