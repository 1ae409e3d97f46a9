"""What a learner found out on the way, for the user to read."""

from dataclasses import dataclass

from afield.arrays import Array


@dataclass(frozen=True, eq=False)
class LatentDomains:
    """The structure among one class's exemplars."""

    label: int  # the class's position
    rows: Array  # (n,) the exemplars' positions among the source rows
    likelihoods: Array  # (n, n): entry i, j is exemplar j's probability for row i
    domains: Array  # (n,) each exemplar's latent domain, from 0


@dataclass(frozen=True, eq=False)
class Findings:
    """Kept in memory only: a report takes aggregates of it."""

    summary: str  # what was fitted and why, in a sentence for an analyst
    source_weights: Array | None = None  # (domains,) summing to 1
    held_out_counts: Array | None = None  # (G, k) predicted for each group by a fit that did not see its totals
    latent_domains: tuple[LatentDomains, ...] = ()
