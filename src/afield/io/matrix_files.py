"""Files that hold a matrix of features: .npy, .npz, .mat and svmlight."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from afield.errors import InputError, listing
from afield.io.files import SVMLIGHT, open_seekable
from afield.io.frames import as_matrix, column_cells, memory_table
from afield.io.options import Reading
from afield.io.table import Table

_FEATURE_NAMES = ("x", "features", "fts", "feas", "fea", "data")
_SPARSE_PARTS = ("data", "indices", "indptr", "format", "shape", "row", "col", "coords", "offsets", "_is_array")


def read_matrix_file(path: Path, suffix: str) -> Table:
    """The file's matrix, with its other arrays of one value a row as columns. In svmlight, that is `label`."""
    arrays = load_arrays(path, suffix)
    if list(arrays) == ["X"] and arrays["X"].dtype.names:
        return memory_table(arrays["X"], str(path), Reading())
    matrices = [name for name, array in arrays.items() if array.ndim == 2 and 1 not in array.shape]
    named = [name for name, array in arrays.items() if array.ndim == 2 and name.lower() in _FEATURE_NAMES]
    chosen = named or matrices or list(arrays)
    if len(chosen) != 1:
        raise InputError(f"Cannot tell which array in {path} holds the features: {listing(arrays)}. Name it X.")
    matrix = as_matrix(arrays.pop(chosen[0]), str(path))
    vectors = {
        name: _vector(array) for name, array in arrays.items() if np.prod(array.shape) == max(array.shape or [0])
    }
    lengths = {len(vector) for vector in vectors.values()}
    if suffix == ".mat" and matrix.shape[0] not in lengths and matrix.shape[1] in lengths:
        matrix = as_matrix(matrix.T, str(path))  # MATLAB code often keeps one column a sample
    columns = {name: column_cells(vector) for name, vector in vectors.items() if len(vector) == matrix.shape[0]}
    return Table(pa.table(columns), str(path), matrix=matrix, open_ended=suffix in SVMLIGHT)


def load_arrays(path: Path, suffix: str) -> dict[str, Any]:
    """The file's arrays by name. Nothing pickled is loaded."""
    load = {".npy": _load_numpy, ".npz": _load_numpy, ".mat": _load_mat}.get(suffix, _load_svmlight)
    try:
        with open_seekable(path) as file:
            return load(file)
    except Exception as error:  # these readers raise a dozen types on bad bytes
        remedy = " Save it from MATLAB with the option -v7." * (suffix == ".mat")
        raise InputError(f"Cannot read {path} as a {suffix} file of plain arrays: {error}.{remedy}") from error


def _load_numpy(file: Any) -> dict[str, Any]:
    arrays = np.load(file, allow_pickle=False)
    if isinstance(arrays, np.ndarray):
        return {"X": arrays}
    if "format" not in arrays or "shape" not in arrays:
        return dict(arrays)
    from scipy import sparse

    file.seek(0)
    return {"X": sparse.load_npz(file)} | {name: arrays[name] for name in arrays if name not in _SPARSE_PARTS}


def _load_mat(file: Any) -> dict[str, Any]:
    from scipy.io import loadmat

    return {name: array for name, array in loadmat(file).items() if not name.startswith("__")}


def _load_svmlight(file: Any) -> dict[str, Any]:
    from sklearn.datasets import load_svmlight_file

    # Guessing the first index file by file could shift one file's columns against another's.
    X, y = load_svmlight_file(file, zero_based=True)
    return {"X": X, "label": y.astype(np.int64) if (y == np.round(y)).all() else y}


def _vector(array: Any) -> Any:
    vector = (array.toarray() if hasattr(array, "toarray") else array).ravel()
    if vector.dtype == object:  # a MATLAB cell array
        return np.array([cell.item() if np.size(cell) == 1 else None for cell in map(np.asarray, vector)], object)
    return vector.astype(str) if vector.dtype.kind == "S" else vector
