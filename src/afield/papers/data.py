"""The papers' tasks, from a folder of public data sets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.fitting.inputs import Source
from afield.io.reading import read_table

OFFICE = "office_caltech_resnet50_stage3.npz"
IXMAS = "ixmas_dt_bow.npz"
NEWS = "newsgroups.parquet"
REVIEWS = "amazon_reviews.npz"
SPAM = "spam_ecml2006_a.npz"

REC = ("rec.autos", "rec.motorcycles", "rec.sport.baseball", "rec.sport.hockey")
SCI = ("sci.crypt", "sci.electronics", "sci.med", "sci.space")
COMP = ("comp.graphics", "comp.os.ms-windows.misc", "comp.sys.ibm.pc.hardware", "comp.sys.mac.hardware")

QUICK_ROWS = 400  # of each domain


@dataclass(frozen=True)
class Task:
    name: str
    file: str
    sources: tuple[str, ...]
    targets: tuple[str, ...]


def _news(name: str, positive: tuple[str, ...], negative: tuple[str, ...]) -> Task:
    """A domain is a pair of newsgroups, and the last pair is the target (Table 7)."""
    pairs = tuple(map(" & ".join, zip(positive, negative, strict=True)))
    return Task(name, NEWS, pairs[:-1], pairs[-1:])


EXEMPLAR_TASKS = (
    Task("A,C to D,W", OFFICE, ("amazon", "caltech"), ("dslr", "webcam")),
    Task("D,W to A,C", OFFICE, ("dslr", "webcam"), ("amazon", "caltech")),
    Task("C,D,W to A", OFFICE, ("caltech", "dslr", "webcam"), ("amazon",)),
    Task("Cam 0,1 to 2,3,4", IXMAS, ("cam0", "cam1"), ("cam2", "cam3", "cam4")),
    Task("Cam 2,3,4 to 0,1", IXMAS, ("cam2", "cam3", "cam4"), ("cam0", "cam1")),
    Task("Cam 0-3 to 4", IXMAS, ("cam0", "cam1", "cam2", "cam3"), ("cam4",)),
)

MULTISTLP_TASKS = (
    _news("r vs s", REC, SCI),
    _news("c vs s", COMP, REC),  # as Table 7 lists it, whatever its name says
    _news("s vs c", SCI, COMP),
    Task("B vs K", REVIEWS, ("books",), ("kitchen",)),
    Task("D vs K", REVIEWS, ("dvd",), ("kitchen",)),
    Task("E vs K", REVIEWS, ("electronics",), ("kitchen",)),
    Task("B,D,E vs K", REVIEWS, ("books", "dvd", "electronics"), ("kitchen",)),
    Task("U1 vs U3", SPAM, ("u00",), ("u02",)),
    Task("U2 vs U3", SPAM, ("u01",), ("u02",)),
    Task("U1,U2 vs U3", SPAM, ("u00", "u01"), ("u02",)),
)


def check_folder(folder: Path, tasks: list[Task]) -> None:
    if missing := sorted({task.file for task in tasks if not (folder / task.file).is_file()}):
        raise InputError(f"There is no {listing(missing)} in {folder}. docs/papers.md says what each file must hold.")


def load_task(folder: Path, task: Task, quick: bool) -> tuple[Source, Array, Array]:
    """The task's rows, and the positions of its sources and of its target among them."""
    try:
        features, labels, domains = (_posts if task.file == NEWS else _arrays)(folder / task.file, task)
    except (KeyError, OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {folder / task.file}: {error}. docs/papers.md says what it must hold."
        ) from error
    members = {name: np.flatnonzero(domains == name) for name in task.sources + task.targets}
    if absent := [name for name, positions in members.items() if not len(positions)]:
        raise InputError(f"{folder / task.file} has no rows of the domain {listing(absent)}.")
    rng = np.random.default_rng(0)
    kept = np.sort(np.concatenate([rng.permutation(own)[: QUICK_ROWS if quick else None] for own in members.values()]))
    features = features.iloc[kept] if task.file == NEWS else features[kept]
    is_target = np.isin(domains[kept], task.targets)
    if sparse.issparse(features):
        features = TfidfTransformer(sublinear_tf=True).fit(features[~is_target]).transform(features)
    rows = Source((read_table(features, task.file),), labels[kept], domains[kept].astype(object), None)
    return rows, np.flatnonzero(~is_target), np.flatnonzero(is_target)


def _posts(path: Path, task: Task) -> tuple[Any, Array, Array]:
    posts = pd.read_parquet(path, columns=["group", "text"])
    pairs = {pair: pair.split(" & ") for pair in task.sources + task.targets}
    domains = posts["group"].map({group: pair for pair, groups in pairs.items() for group in groups}).fillna("")
    labels = posts["group"].isin([groups[0] for groups in pairs.values()])
    return posts[["text"]], labels.to_numpy(int), domains.to_numpy(str)


def _arrays(path: Path, task: Task) -> tuple[Any, Array, Array]:
    with np.load(path) as file:
        return file["X"] if "X" in file else sparse.load_npz(path).tocsr(), file["y"], file["domain"]
