"""Free-text columns: tf-idf of words, in any script."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afield.arrays import Array, Matrix
from afield.numerics.matrices import unit_rows
from afield.tables.cells import UNKNOWN, as_text, is_among, mask
from afield.tables.columns.vocabulary import choose_terms
from afield.tables.limits import MOST_WORDS
from afield.tables.table import Cells, Column

FEW_ROWS = 200  # with more, a word that a single source row has gets no feature
BATCH_BYTES = 2**24
# Scripts written without spaces: Thai and Lao, Burmese, Khmer, kana and Chinese characters.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_RUNS = re.compile(f"([{UNSPACED}]+)")


@dataclass(frozen=True, eq=False)
class WordCounts:
    words: Cells  # one may be listed again, with more rows
    holding: Array  # (words,) how many rows hold each
    rows: int


@dataclass(frozen=True, eq=False)
class TextColumn:
    name: str
    unknown: tuple[str, ...]
    words: str  # sorted, with a space between each
    weights: Array  # (words,) inverse document frequencies

    def features(self, column: Column) -> Matrix:
        """(rows, words) CSR: (1 + log count) x weight, each row at unit length."""
        from scipy import sparse

        parts = [_count(batch, self._vocabulary)[0] for batch in self._batches(column)]
        counts = parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
        counts.sort_indices()
        counts.data = (1 + np.log(counts.data)) * self.weights[counts.indices]
        return unit_rows(counts)

    def feature_names(self) -> list[str]:
        return [f"{self.name}: {word}" for word in self.words.split()]

    def fitted(self, sources: Sequence[Column], target: Column | None) -> Self:
        return self.fitted_to(
            [self.count(column) for column in sources], None if target is None else self.count(target)
        )

    def count(self, column: Column) -> WordCounts:
        counted = (_count(batch, None) for batch in self._batches(column))
        parts = [(words, np.bincount(counts.indices, minlength=len(words))) for counts, words in counted]
        words, holding = zip(*parts, strict=True)
        return WordCounts(pa.concat_arrays(words), np.concatenate(holding), len(column.cells))

    def fitted_to(self, sources: Sequence[WordCounts], target: WordCounts | None) -> Self:
        """The same column with the words that these counts earn."""
        counted = [*sources, *([] if target is None else [target])]
        encoded = pc.dictionary_encode(pa.concat_arrays([each.words for each in counted]))
        order = pc.sort_indices(encoded.dictionary).to_numpy()
        holding = np.concatenate([each.holding for each in counted])
        in_target = np.concatenate([np.full(len(each.words), each is target) for each in counted])
        sides = [np.bincount(encoded.indices, holding * side, len(order))[order] for side in (~in_target, in_target)]
        fewest = 1 if sum(each.rows for each in sources) <= FEW_ROWS else 2
        kept, frequencies = choose_terms(sides[0], sides[1], fewest, MOST_WORDS)
        weights = 1 + np.log((1 + sum(each.rows for each in counted)) / (1 + frequencies))
        return replace(self, words=" ".join(encoded.dictionary.take(order[kept]).to_pylist()), weights=weights)

    @cached_property
    def _vocabulary(self) -> Cells:
        return pa.array(self.words.split(), pa.large_string())

    def _batches(self, column: Column) -> list[Cells]:
        text = as_text(column.cells)
        text = pc.if_else(pa.array(is_among(text, self.unknown or UNKNOWN)), "", text)
        step = max(1, len(text) * BATCH_BYTES // max(BATCH_BYTES, text.nbytes))
        return [text[start : start + step] for start in range(0, len(text), step)]


def _count(text: Cells, vocabulary: Cells | None) -> tuple[Matrix, Cells]:
    """(rows, words) counts, and the words: those of the vocabulary, or else all that occur.

    Splitting at white space is cheap, and leaves few distinct pieces for the costly steps.
    """
    split = pc.utf8_split_whitespace(pc.utf8_lower(text))
    pieces = pc.dictionary_encode(split.flatten())
    words = pc.split_pattern_regex(_normalised(pieces.dictionary), r"[^\pL\pN\pM]+")
    flat = words.flatten()
    if vocabulary is None:
        vocabulary = pc.unique(flat.filter(pc.not_equal(flat, "")))
    in_pieces = _incidence(words, pc.index_in(flat, vocabulary).fill_null(-1).to_numpy(), len(vocabulary))
    return _incidence(split, pieces.indices.to_numpy(), len(words)) @ in_pieces, vocabulary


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


def _incidence(lists: Cells, codes: Array, width: int) -> Matrix:
    """(lists, width) CSR with a 1 for each item's code, where that is not -1."""
    from scipy import sparse

    known = codes >= 0
    starts = np.concatenate([[0], np.cumsum(known)])[lists.offsets.to_numpy()].astype(np.int32)
    return sparse.csr_array((np.ones(starts[-1]), codes[known], starts), shape=(len(lists), width))
