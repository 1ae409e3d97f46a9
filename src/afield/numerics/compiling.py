"""Compiling loops with Numba. Importing this loads Numba, so predictors import it late."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit` with these options. It frees the GIL, and caches the machine code if any folder can be written."""

    def decorate(function: Function) -> Function:
        try:
            dispatcher = njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # Numba found nowhere to write, as with a read-only install and home
            dispatcher = njit(nogil=True, **options)(function)
        return cast(Function, dispatcher)

    return decorate
