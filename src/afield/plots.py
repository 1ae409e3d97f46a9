"""The report's plots. Each takes a model and a Matplotlib axis, draws, and returns the axis.

A plot that does not apply to the model raises `InputError`, saying what it needs.

Examples
--------
>>> import afield, pandas as pd
>>> rows = pd.DataFrame({"age": [30, 30, 30, 70, 70, 70] * 20, "ill": [0, 0, 1, 0, 1, 1] * 20})
>>> model = afield.fit(rows, "ill")
>>> from matplotlib.figure import Figure
>>> ax = afield.plots.class_shares(model, Figure().add_subplot())
>>> ax.get_xlabel()
'Share of rows'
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
    """Draw how far each source is from the target, and from the other sources.

    The distance is the root mean square gap between features' means, in standard deviations, less what sampling adds.
    It sees no change in spread or correlation.

    Parameters
    ----------
    model : Model
        Fitted with a target, or with several sources.
    ax : matplotlib.axes.Axes

    Returns
    -------
    matplotlib.axes.Axes
    """
    sources = model.diagnostics.sources
    if sources.to_target is None and sources.to_others is None:
        raise _needs(f"several sources, or {_TARGET}")
    figures.draw_distances(sources, ax)
    return ax


def column_shifts(model: "Model", ax: Axes) -> Axes:
    """Draw the features whose means moved most between the sources and the target.

    It shows the ten largest gaps beyond chance, in standard deviations. A gap is capped at 5.

    Parameters
    ----------
    model : Model
        Fitted with a source and a target.
    ax : matplotlib.axes.Axes

    Returns
    -------
    matplotlib.axes.Axes
    """
    shifts = model.diagnostics.shifts
    if shifts is None or not shifts.names:
        raise _needs(f"{_TARGET}, in which some feature moved by more than chance")
    figures.draw_shifts(shifts, ax)
    return ax


def source_weights(model: "Model", ax: Axes) -> Axes:
    """Draw how much the method relied on each source.

    Parameters
    ----------
    model : Model
        Of a method that weighs its sources, such as "multistlp" or "dam".
    ax : matplotlib.axes.Axes

    Returns
    -------
    matplotlib.axes.Axes
    """
    sources = model.diagnostics.sources
    if sources.weights is None:
        raise _needs("a method that weighs its sources, such as 'multistlp' or 'dam'")
    figures.draw_weights(figures.source_names(sources), sources.weights, ax)
    return ax


def class_shares(model: "Model", ax: Axes) -> Axes:
    """Draw each class's share of the sources, of the target by its totals, and of the target as predicted.

    Parameters
    ----------
    model : Model
    ax : matplotlib.axes.Axes

    Returns
    -------
    matplotlib.axes.Axes
    """
    figures.draw_shares(model.diagnostics.classes, model.diagnostics.shares, ax)
    return ax


def held_out_totals(model: "Model", ax: Axes) -> Axes:
    """Draw predicted against released class shares, for groups whose totals a fit did not see.

    Agreement with totals that were fitted proves nothing, so each group is predicted without its own.

    Parameters
    ----------
    model : Model
        Of a method that holds groups out, such as "tally".
    ax : matplotlib.axes.Axes

    Returns
    -------
    matplotlib.axes.Axes
    """
    if model.diagnostics.held_out is None:
        raise _needs("totals for several groups, and a method that holds some out, such as 'tally'")
    figures.draw_totals(model.diagnostics.classes, model.diagnostics.held_out, ax)
    return ax


def latent_domains(model: "Model", ax: Axes, label: object = None) -> Axes:
    """Draw the likelihood matrix of one class's exemplars, in block order.

    It shows log odds less each row's and column's mean.

    Parameters
    ----------
    model : Model
        Of the method "exemplars", which keeps these for up to three classes.
    ax : matplotlib.axes.Axes
    label : class, optional
        By default, the first that was kept.

    Returns
    -------
    matplotlib.axes.Axes
    """
    maps = {latent.label: latent for latent in model.diagnostics.latent_maps}
    if not maps:
        raise _needs("a method that finds latent domains, such as 'exemplars'")
    if label is not None and name_text(label) not in maps:
        raise InputError(f"The model keeps no latent domains for {label!r}. Choose from {listing(maps)}.")
    figures.draw_latent_map(maps[next(iter(maps)) if label is None else name_text(label)], ax)
    return ax


def drivers(model: "Model", ax: Axes) -> Axes:
    """Draw each leading feature's correlation with the predicted probability, before and after adapting.

    It covers the 20 commonest classes at most. "Before adapting" is the fit's base; for a method with none, a ridge
    regression on the 400 most telling features of a sample of the sources.

    Parameters
    ----------
    model : Model
        Whose predictions vary with some feature.
    ax : matplotlib.axes.Axes

    Returns
    -------
    matplotlib.axes.Axes
    """
    if model.diagnostics.drivers is None:
        raise _needs("predictions that vary with some feature")
    figures.draw_correlations(model.diagnostics.classes, model.diagnostics.drivers, ax)
    return ax


def _needs(what: str) -> InputError:
    return InputError(f"This plot does not apply to this model. It needs {what}.")
