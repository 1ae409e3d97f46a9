"""The methods that the two papers compare themselves with. Each can be passed to `afield.fit` as `method`."""

from afield.learners.baselines.artl import ARTL
from afield.learners.baselines.latent_domains import LatentDomainSVM
from afield.learners.baselines.naive_bayes import GroupTransferNB
from afield.learners.baselines.subcategory import SubcategorySVM
from afield.learners.baselines.transfer_svms import GroupTransferSVM, InverseCalibrationSVM, SelectiveTransferSVM
from afield.learners.baselines.undo_bias import UndoBiasSVM

__all__ = [
    "ARTL",
    "GroupTransferNB",
    "GroupTransferSVM",
    "InverseCalibrationSVM",
    "LatentDomainSVM",
    "SelectiveTransferSVM",
    "SubcategorySVM",
    "UndoBiasSVM",
]
