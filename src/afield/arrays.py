"""Names for the kinds of array that pass through afield."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# Rows of features: a 2-D array, or a SciPy CSR matrix. SciPy ships no types, and importing it is slow.
Matrix: TypeAlias = Any
