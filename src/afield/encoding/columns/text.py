"""Free-text columns: tf-idf of words, in any script."""

import re
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afield.arrays import Array, Matrix
from afield.encoding.columns import vocabulary
from afield.encoding.columns.vocabulary import ADDRESS, CAPITALISED, COMMON, PLAIN, TermCounts, Threshold
from afield.io.cells import UNKNOWN, as_text, is_among, mask, matches
from afield.io.table import Cells, Column
from afield.numerics.matrices import unit_rows

MOST_WORDS = 200_000  # a column; the commonest are kept
# So few buckets that one in 64 of any list of words finds a feature, and a dictionary cannot list the rare words.
BUCKETS_PER_WORD = 64
TITLE_CASE = 0.8  # where this share of the words have capitals, those mark no names
BATCH_BYTES = 2**24
# Scripts written without spaces: Thai and Lao, Burmese, Khmer, kana and Chinese characters.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_RUNS = re.compile(f"([{UNSPACED}]+)")


@dataclass(frozen=True, eq=False)
class TextColumn:
    """The features are the words that are spelled, then the buckets that rarer words are hashed to."""

    name: str
    unknown: tuple[str, ...]
    words: str  # sorted, with a space between each
    weights: Array  # (features,) inverse document frequencies
    buckets: int = 0
    hashed: Array | None = None  # the buckets that have a feature, ascending

    def features(self, column: Column) -> Matrix:
        """(rows, features) CSR: (1 + log count) x weight, each row at unit length."""
        from scipy import sparse

        split = map(_Split, self._batches(column.cells))
        parts = [batch.counts(self.positions(batch.words), len(self.weights)) for batch in split]
        counts = parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
        counts.sort_indices()
        counts.data = (1 + np.log(counts.data)) * self.weights[counts.indices]
        return unit_rows(counts)

    def positions(self, words: Cells) -> Array:
        """Each word's feature, or -1."""
        positions = pc.index_in(words, self._vocabulary).fill_null(-1).to_numpy().copy()
        if self.hashed is not None:
            others = np.flatnonzero(positions < 0)
            buckets = _hash(words.take(others), self.buckets)
            places = np.searchsorted(self.hashed, buckets).clip(max=len(self.hashed) - 1)
            positions[others] = np.where(self.hashed[places] == buckets, len(self._vocabulary) + places, -1)
        return positions

    def feature_names(self) -> list[str]:
        spelled = [f"{self.name}: {word}" for word in self.words.split()]
        return spelled + [f"{self.name} (rare word {place + 1})" for place in range(len(self.weights) - len(spelled))]

    def held_words(self, cells: Cells) -> tuple[Array, Array]:
        """Pairs of a word's number and a row that holds it."""
        return _Split(self._text(cells)).held()

    def count(self, column: Column, people: Array | None) -> TermCounts:
        counts = vocabulary.NO_TERMS
        for text in self._batches(column.cells):
            batch = _Split(text)
            own = None if people is None else people[counts.rows : counts.rows + len(text)]
            counts += TermCounts.of(batch.words, batch.writing(), *batch.held(), len(text), own)
        return counts

    def finish(self, source: TermCounts, target: TermCounts, threshold: Threshold) -> Self:
        """The same column with the words that these counts earn. A side's count that earns nothing leaves no trace."""
        sides = vocabulary.aligned([source, target])
        is_name = _written_as_names(sides) | (threshold == COMMON)
        rows = np.zeros(len(is_name), np.intp)
        for side, least in zip(sides, (vocabulary.TWICE, vocabulary.ONE_ROW_EACH), strict=True):
            rows += side.holding * np.where(is_name, side.reach(COMMON), side.reach(least))
        kept = vocabulary.commonest(rows, MOST_WORDS)
        is_spelled = (sides[0].reach(threshold) | sides[1].reach(threshold))[kept]
        spelled = kept[is_spelled]
        rare = kept[~is_spelled]
        buckets = BUCKETS_PER_WORD * len(rare)
        hashed, places = np.unique(_hash(sides[0].terms.take(rare), buckets), return_inverse=True)
        frequencies = np.concatenate([rows[spelled], np.bincount(places, rows[rare])])
        return replace(
            self,
            words=" ".join(sides[0].terms.take(spelled).to_pylist()),
            weights=1 + np.log((1 + source.rows + target.rows) / (1 + frequencies)),
            buckets=buckets,
            hashed=hashed if buckets else None,
        )

    @cached_property
    def _vocabulary(self) -> Cells:
        return pa.array(self.words.split(), pa.large_string())

    def _text(self, cells: Cells) -> Cells:
        text = as_text(cells)
        return pc.if_else(pa.array(is_among(text, self.unknown or UNKNOWN)), "", text)

    def _batches(self, cells: Cells) -> list[Cells]:
        text = self._text(cells)
        step = max(1, len(text) * BATCH_BYTES // max(BATCH_BYTES, text.nbytes))
        return [text[start : start + step] for start in range(0, len(text), step)]


class _Split:
    """Texts cut into words. Splitting at white space is cheap, and leaves few distinct pieces for the costly steps."""

    def __init__(self, text: Cells) -> None:
        self._rows = pc.utf8_split_whitespace(text)
        self._pieces = pc.dictionary_encode(self._rows.flatten())
        self._in_pieces = pc.split_pattern_regex(_normalised(pc.utf8_lower(self._pieces.dictionary)), r"[^\pL\pN\pM]+")
        flat = self._in_pieces.flatten()
        encoded = pc.dictionary_encode(pc.if_else(pc.equal(flat, ""), None, flat))
        self._codes = encoded.indices.fill_null(-1).to_numpy()
        self.words = encoded.dictionary

    def counts(self, positions: Array, width: int) -> Matrix:
        """(rows, width) CSR, given each word's column or -1."""
        in_pieces = incidence(self._in_pieces.offsets, np.append(positions, np.int32(-1))[self._codes], width)
        return incidence(self._rows.offsets, self._pieces.indices.to_numpy(), len(self._in_pieces)) @ in_pieces

    def held(self) -> tuple[Array, Array]:
        counts = self.counts(np.arange(len(self.words), dtype=np.int32), len(self.words))
        return counts.indices, np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))

    def writing(self) -> Array:
        pieces = self._pieces.dictionary
        ways = np.where(matches(pieces, r".*\p{Lu}\p{Ll}.*"), CAPITALISED, PLAIN)
        ways[matches(pieces, r".+@.+|@\w.*|(?:\D*\d){5}.*")] = ADDRESS
        writing = np.full(len(self.words) + 1, ADDRESS)
        np.maximum.at(writing, self._codes, ways[pc.list_parent_indices(self._in_pieces).to_numpy()])
        return writing[:-1]


def _written_as_names(sides: list[TermCounts]) -> Array:
    """Which words are only ever part of an address or a long number, or written with a capital."""
    writing = np.maximum(sides[0].writing, sides[1].writing)
    holding = sides[0 if sides[0].rows else 1].holding
    is_title_case = holding[writing == CAPITALISED].sum() > TITLE_CASE * holding.sum()
    return writing <= (ADDRESS if is_title_case else CAPITALISED)


def _hash(words: Cells, buckets: int) -> Array:
    return np.fromiter(map(zlib.crc32, words.cast(pa.large_binary()).to_pylist()), np.int64, len(words)) % buckets


def _normalised(pieces: Cells) -> Cells:
    """In one Unicode form, with unspaced scripts cut into characters and pairs of them."""
    foreign = pc.invert(pc.string_is_ascii(pieces))
    if not mask(foreign).any():
        return pieces
    rewritten = [_RUNS.sub(_cut, normalize("NFKC", piece).casefold()) for piece in pieces.filter(foreign).to_pylist()]
    return pc.replace_with_mask(pieces, foreign, pa.array(rewritten, pieces.type))


def _cut(run: re.Match[str]) -> str:
    text = run[0]
    return " ".join(["", *text, *(text[start : start + 2] for start in range(len(text) - 1)), ""])


def incidence(offsets: Any, codes: Array, width: int) -> Matrix:
    """(rows, width) CSR with a 1 at each code that is not -1. `offsets` are where the rows' codes start and end."""
    from scipy import sparse

    known = codes >= 0
    starts = np.concatenate([[0], np.cumsum(known)])[np.asarray(offsets)].astype(np.int32)
    return sparse.csr_array((np.ones(starts[-1]), codes[known], starts), shape=(len(offsets) - 1, width))
