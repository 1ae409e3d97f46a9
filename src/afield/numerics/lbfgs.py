"""Preconditioned L-BFGS on a matrix, whose rows may be separate problems."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from afield.arrays import Array

MEMORY = 6
HALVINGS = 25
MOST_TIGHTENING = 10
SUFFICIENT_DECREASE = 1e-4


@dataclass(frozen=True, eq=False)
class Point:
    """An objective near one (n, r) argument."""

    value: float
    gradient: Array
    precondition: Callable[[Array], Array]  # multiplies each row by about the inverse of its Hessian


@dataclass(frozen=True, eq=False)
class Minimum:
    argument: Array
    value: float
    trials: int  # evaluations after the first
    converged: bool


def row_dots(A: Array, B: Array) -> Array:
    """The (n, 1) inner products of matching rows."""
    return np.vecdot(A, B)[:, None]


def minimise(
    objective: Callable[[Array], Point],
    start: Array,
    tol: float,
    max_steps: int,
    by_row: bool = False,
    first_tol: float | None = None,
    rescale: bool = False,
    rounding: float = 0.0,
) -> Minimum:
    """Minimise a smooth, positive function of an (n, r) matrix, until a step promises under `tol` of its value.

    `by_row` suits a sum of convex functions, one of each row. Each row then keeps its own curvature pairs, so n
    problems take about as many steps as one does. On coupled rows such pairs mislead.
    `first_tol` replaces `tol` at the start. `rescale` fits the preconditioner's size to the last step's curvature.
    `rounding` is the error in the function's value, below which no promise can be checked.
    """
    dots: Callable[[Array, Array], Array] = row_dots if by_row else np.vdot
    argument = start
    point = objective(start)
    trials = 0
    history: deque[tuple[Array, Array, Array]] = deque(maxlen=MEMORY)
    for steps in range(max_steps):
        step = _descent(point, history, dots, rescale)
        slope = float(np.vdot(step, point.gradient))
        # A solve that needs many steps converges slowly, and has more to gain than one step promises.
        share = tol / min(steps, MOST_TIGHTENING) if steps else (first_tol or tol)
        if -slope <= max(share * point.value, rounding):
            return Minimum(argument, point.value, trials, True)
        if rescale and -slope > point.value:  # a positive function cannot keep such a promise
            step *= point.value / -slope
            slope = -point.value
        for _ in range(HALVINGS):
            moved = argument + step
            trial = objective(moved)
            trials += 1
            if trial.value <= point.value + SUFFICIENT_DECREASE * slope:
                break
            # To the minimum of the parabola through both values.
            shrink = max(0.1, -slope / (2 * (trial.value - point.value - slope)))
            step *= shrink
            slope *= shrink
        else:
            break
        change = trial.gradient - point.gradient
        curvature = dots(step, change)
        # A step that met no clear upward curvature teaches nothing.
        is_convex = curvature > 1e-6 * np.abs(dots(step, point.gradient)) + 1e-20
        history.append((step, change, is_convex / np.maximum(curvature, 1e-20)))
        argument = moved
        point = trial
    return Minimum(argument, point.value, trials, False)


def _descent(
    point: Point, history: deque[tuple[Array, Array, Array]], dots: Callable[[Array, Array], Array], rescale: bool
) -> Array:
    direction = -point.gradient
    shares = []
    for step, change, inverse_curvature in reversed(history):
        shares.append(inverse_curvature * dots(step, direction))
        direction -= shares[-1] * change
    direction = point.precondition(direction)
    if rescale and history and history[-1][2] > 0:
        _, change, inverse_curvature = history[-1]
        direction /= inverse_curvature * dots(change, point.precondition(change))
    for step, change, inverse_curvature in history:
        direction += (shares.pop() - inverse_curvature * dots(change, direction)) * step
    return direction
