"""What a model remembers of its fit: aggregates only, so that it can be saved and shown to anyone."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from afield.arrays import Array
from afield.messages import Message

Kind: TypeAlias = Literal["units", "codes", "blank", "leading zeros", "unknown categories", "gives label away"]

# No figure describes fewer target rows than this; or with ids, fewer people.
MIN_ROWS = 10


@dataclass(frozen=True)
class DomainDifferences:
    """Deviations of the log odds between the source's domains. They are 0 with one domain."""

    shift: float = 0.0
    subgroup: float = 0.0


@dataclass(frozen=True)
class GroupEffects:
    """How groups differ beyond what the model predicts. A model file keeps those of its fit."""

    deviation: float  # of their own effects on the log odds
    error: float  # the standard error of its square, were there no effects
    randomness: float  # 0 to 1: how much of the spread of the groups' predictions chance would give


@dataclass(frozen=True, eq=False)
class FeatureMoments:
    """Of some features, over a sample. Each is rounded to a fiftieth of its deviation or so."""

    rows: float  # how many the sample is worth, given its weights
    features: Array  # (f,) positions
    mean: Array
    deviation: Array
    spread: Array  # the mean absolute deviation


@dataclass(frozen=True, eq=False)
class Reference:
    """The defaults are for a file from before this was kept, and for another library's model."""

    moments: FeatureMoments | None = None
    domains: DomainDifferences = field(default_factory=DomainDifferences)
    effects: tuple[GroupEffects, ...] = ()  # for each grouping of the fit
    people: int = 0  # how many rows showed the fit its class shares; 0 if that is not known

    def centre(self, width: int) -> Array:
        """(width,) the average row's features."""
        centre = np.zeros(width)
        if self.moments is not None:
            centre[self.moments.features] = self.moments.mean
        return centre


@dataclass(frozen=True)
class ColumnFinding:
    """Something amiss with one column, as `Model.check` describes.

    Attributes
    ----------
    column, kind : str
    text : str
        What was found, and what to do. It quotes no cell, so it may be saved.
    is_recoded : bool
        Whether the column changed so plainly that what the source teaches of it cannot apply.
    """

    column: str
    kind: Kind
    text: str
    is_recoded: bool = False


@dataclass(frozen=True, eq=False)
class Sources:
    """The s largest sources. A distance is the root mean square gap between features' means, in standard deviations."""

    count: int  # how many there are in all
    names: tuple[str, ...]
    rows: Array  # (s,)
    to_target: Array | None  # (s,) distances
    to_others: Array | None  # (s,) each source's distance from the rest of them together
    pooled_to_target: float | None  # the distance of all sources together
    weights: Array | None  # (s,)


@dataclass(frozen=True, eq=False)
class ClassShares:
    source: Array | None  # (k,)
    predicted: Array | None  # (k,) the mean probability over target rows
    released: Array | None  # (k,) by the totals


@dataclass(frozen=True, eq=False)
class Shifts:
    """The features that moved most, largest first."""

    names: tuple[str, ...]
    gaps: Array  # the target's mean less the sources', in standard deviations


@dataclass(frozen=True, eq=False)
class HeldOutTotals:
    """Class shares in unnamed pools of held-out groups. The errors are mean shares of rows, over every pool."""

    pools: int
    rows: Array  # (p,) the sizes of a sample of the pools
    predicted: Array  # (p, k)
    released: Array  # (p, k)
    error: float
    flat_error: float  # of giving every pool the overall shares
    groups: int | None = None  # how many were held out
    of_groups: int | None = None  # in their grouping


@dataclass(frozen=True, eq=False)
class LatentMap:
    """One class's likelihood matrix in block order, and what its blocks follow."""

    label: str
    sizes: Array  # (latent domains,) exemplars in each block
    likelihoods: Array  # (cells, cells) log odds less their row's and column's means, averaged down
    features: tuple[str, ...]  # those that tell the blocks apart better than chance, best first
    sources: tuple[str, ...]  # each block's commonest source; empty unless the blocks follow the sources
    source_shares: Array  # that source's share of the block


@dataclass(frozen=True, eq=False)
class Correlations:
    """The features that go most with a class's predicted probability, by correlation."""

    names: tuple[str, ...]
    classes: tuple[str, ...]
    after: Array
    before: Array | None  # the same for the model before it was adapted; None where nothing was
    is_base: bool = False  # is that the fit's own base? If not, it is a quick linear model of the sources


@dataclass(frozen=True, eq=False)
class Subgroups:
    """The estimated class shares in the larger levels of one column."""

    column: str
    levels: tuple[str, ...]
    sizes: Array  # (levels,) shares of the target
    shares: Array  # (3, levels, k): the share, and the ends of its 95% interval


@dataclass(frozen=True, eq=False)
class Assessment:
    """Estimates, without labels, from a sample of the target."""

    rows: int
    scores: tuple[str, ...]  # their names
    model: Array  # (scores, 3): each one's value, and the ends of its 95% interval
    shifted_base: Array | None  # the same for the base, with one shift to the totals' overall shares
    shares: Array  # (k,) of the classes
    subgroups: tuple[Subgroups, ...]


@dataclass(frozen=True, eq=False)
class Diagnostics:
    method: str
    summary: str
    label: str | None
    classes: tuple[str, ...]
    messages: tuple[Message, ...]
    features: int
    source_rows: int
    target_rows: int
    groups: int
    inexact_totals: bool
    sources: Sources
    shares: ClassShares
    shifts: Shifts | None
    held_out: HeldOutTotals | None
    latent_maps: tuple[LatentMap, ...]
    drivers: Correlations | None  # as `afield.plots.drivers` draws them
    column_findings: tuple[ColumnFinding, ...] = ()
    base: str | None = None  # what it is called
    groupings: int = 1  # over which the groups are spread, if there are any
    target_labels: int = 0
    target_people: int | None = None  # the sum of the target's weights
    reference: Reference = field(default_factory=Reference)
    assessment: Assessment | None = None
    histogram: bool = False  # the features were read as counts or pixels in one unit
