"""The compiled loops of `leaf_masks`. Importing this loads Numba."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from afield.arrays import Array
from afield.numerics.compiling import compiled
from afield.predictors.leaf_masks import BLOCK_TREES, MOST_LEAVES

SEARCHED_ROWS = 256


@compiled()
def find_bins(columns: Array, starts: Array, edges: Array) -> Array:
    """(n, c) bins of (c, n) values. Many rows take each step of a binary search together, so that none waits."""
    bins = np.empty((columns.shape[1], len(columns)), dtype=np.uint32)
    found = np.empty(SEARCHED_ROWS, dtype=np.uint32)
    for first in range(0, len(bins), SEARCHED_ROWS):
        for column in range(len(columns)):
            values = columns[column, first : first + SEARCHED_ROWS]
            found[:] = starts[column]
            left = starts[column + 1] - starts[column]
            while left > 1:
                half = np.uint32(left // 2)
                middles = edges[half - 1 :]
                for row in range(len(values)):
                    found[row] += half * np.uint32(not values[row] <= middles[found[row]])  # NaN goes to the end
                left -= half
            for row in range(len(values)):
                bins[first + row, column] = found[row]
    return bins


@compiled()
def direction_sums(bins: Array, masks: Array, values: Array, first_blocks: Array) -> Array:
    """(n, d) the sum of each direction's leaves. All the rows pass through one block while it is in cache."""
    sums = np.zeros((len(bins), len(first_blocks) - 1))
    for direction in range(len(first_blocks) - 1):
        for block in range(first_blocks[direction], first_blocks[direction + 1]):
            own_masks = masks[block]
            own_values = values[block]
            for row in range(len(bins)):
                sums[row, direction] += _sum_of_leaves(own_masks, own_values, bins, row)  # type: ignore[call-arg]
    return sums


@intrinsic
def _sum_of_leaves(typing_context: Any, masks: Any, values: Any, bins: Any, row: Any) -> Any:
    """The sum over a block's trees of the value at the lowest bit that is set in all of `masks[bins[row]]`.

    It is written with LLVM's vectors, as Numba does not vectorise so short a loop, and takes five times as long.
    """
    word = ir.IntType(32)
    vector = ir.VectorType(word, BLOCK_TREES)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask_array = context.make_array(masks)(context, builder, arguments[0])
        value_array = context.make_array(values)(context, builder, arguments[1])
        bin_array = context.make_array(bins)(context, builder, arguments[2])
        vectors = builder.bitcast(mask_array.data, vector.as_pointer())
        width = builder.extract_value(bin_array.shape, 1)
        own_bins = builder.gep(bin_array.data, [builder.mul(arguments[3], width)])
        possible = cgutils.alloca_once_value(builder, vector([-1] * BLOCK_TREES))
        with cgutils.for_range(builder, width) as loop:
            found = builder.load(builder.gep(own_bins, [loop.index]))
            mask = builder.load(builder.gep(vectors, [found]), align=4)
            builder.store(builder.and_(builder.load(possible), mask), possible)
        terms = []
        for tree in range(BLOCK_TREES):
            lane = builder.extract_element(builder.load(possible), word(tree))
            leaf = builder.cttz(lane, cgutils.true_bit)  # some leaf is always left
            terms.append(builder.load(builder.gep(builder.gep(value_array.data, [word(tree * MOST_LEAVES)]), [leaf])))
        while len(terms) > 1:  # in pairs, so that no addition waits for all before it
            terms = list(map(builder.fadd, terms[::2], terms[1::2]))
        return terms[0]

    if any(array.layout != "C" for array in (masks, values, bins)):
        return None
    return types.float64(masks, values, bins, row), build
