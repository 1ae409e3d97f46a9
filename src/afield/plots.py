"""The report's plots. Each takes a model and a Matplotlib axis, draws, and returns the axis.

A plot that does not apply to the model raises `InputError`, saying what it needs.
"""

from typing import TYPE_CHECKING

from matplotlib.axes import Axes

from afield.diagnostics.records import MIN_ROWS
from afield.errors import InputError, listing
from afield.names import name_text
from afield.report import figures

if TYPE_CHECKING:
    from afield.model.model import Model

__all__ = [
    "class_shares",
    "column_shifts",
    "drivers",
    "held_out_totals",
    "latent_domains",
    "source_distances",
    "source_weights",
]

_TARGET = f"a target of at least {MIN_ROWS} rows"


def source_distances(model: "Model", ax: Axes) -> Axes:
    """How far each source is from the target, and from the other sources."""
    sources = model.diagnostics.sources
    if sources.to_target is None and sources.to_others is None:
        raise _needs(f"several sources, or {_TARGET}")
    figures.draw_distances(sources, ax)
    return ax


def column_shifts(model: "Model", ax: Axes) -> Axes:
    """The features whose means moved most between the sources and the target."""
    shifts = model.diagnostics.shifts
    if shifts is None or not shifts.names:
        raise _needs(f"{_TARGET}, in which some feature moved by more than chance")
    figures.draw_shifts(shifts, ax)
    return ax


def source_weights(model: "Model", ax: Axes) -> Axes:
    """How much the method relied on each source."""
    sources = model.diagnostics.sources
    if sources.weights is None:
        raise _needs("a method that weighs its sources, such as 'multistlp' or 'dam'")
    figures.draw_weights(figures.source_names(sources), sources.weights, ax)
    return ax


def class_shares(model: "Model", ax: Axes) -> Axes:
    """Each class's share of the sources and, where known, of the target."""
    figures.draw_shares(model.diagnostics.classes, model.diagnostics.shares, ax)
    return ax


def held_out_totals(model: "Model", ax: Axes) -> Axes:
    """Predicted against released class shares, for groups that a fit did not see."""
    if model.diagnostics.held_out is None:
        raise _needs("totals for several groups, and a method that holds some out, such as 'tally'")
    figures.draw_totals(model.diagnostics.classes, model.diagnostics.held_out, ax)
    return ax


def latent_domains(model: "Model", ax: Axes, label: object = None) -> Axes:
    """The likelihood matrix of one class's exemplars in block order; by default, of the first class kept."""
    maps = {latent.label: latent for latent in model.diagnostics.latent_maps}
    if not maps:
        raise _needs("a method that finds latent domains, such as 'exemplars'")
    if label is not None and name_text(label) not in maps:
        raise InputError(f"The model keeps no latent domains for {label!r}. Choose from {listing(maps)}.")
    figures.draw_latent_map(maps[next(iter(maps)) if label is None else name_text(label)], ax)
    return ax


def drivers(model: "Model", ax: Axes) -> Axes:
    """The features that go most with the predictions, before and after adapting."""
    if model.diagnostics.drivers is None:
        raise _needs("predictions that vary with some feature")
    figures.draw_correlations(model.diagnostics.classes, model.diagnostics.drivers, ax)
    return ax


def _needs(what: str) -> InputError:
    return InputError(f"This plot does not apply to this model. It needs {what}.")
