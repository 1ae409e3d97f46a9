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


@compiled(fastmath={"reassoc"})
def direction_sums(bins: Array, masks: Array, values: Array, first_blocks: Array) -> Array:
    """(n, d) the sum of each direction's leaves. All the rows pass through one block while it is in cache."""
    sums = np.zeros((len(bins), len(first_blocks) - 1))
    for direction in range(len(first_blocks) - 1):
        for block in range(first_blocks[direction], first_blocks[direction + 1]):
            own_masks = masks[block]
            own_values = values[block].ravel()
            for row in range(len(bins)):
                leaves: Any = _first_leaves(own_masks, bins, row)  # type: ignore[call-arg]
                total = 0.0
                for tree in range(BLOCK_TREES):
                    total += own_values[np.uint64(tree * MOST_LEAVES + leaves[tree])]
                sums[row, direction] += total
    return sums


@intrinsic
def _first_leaves(typing_context: Any, masks: Any, bins: Any, row: Any) -> Any:
    """For each tree, the lowest bit set in all of `masks[bins[row]]`. Both arrays are in C order.

    It is written with LLVM's vectors, as Numba does not vectorise so short a loop, and takes five times as long.
    """
    word = ir.IntType(32)
    vector = ir.VectorType(word, BLOCK_TREES)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask_array = context.make_array(masks)(context, builder, arguments[0])
        bin_array = context.make_array(bins)(context, builder, arguments[1])
        vectors = builder.bitcast(mask_array.data, vector.as_pointer())
        width = builder.extract_value(bin_array.shape, 1)
        own_bins = builder.gep(bin_array.data, [builder.mul(arguments[2], width)])
        possible = cgutils.alloca_once_value(builder, vector([-1] * BLOCK_TREES))
        with cgutils.for_range(builder, width) as loop:
            found = builder.load(builder.gep(own_bins, [loop.index]))
            mask = builder.load(builder.gep(vectors, [found]), align=4)
            builder.store(builder.and_(builder.load(possible), mask), possible)
        lanes = [builder.extract_element(builder.load(possible), word(tree)) for tree in range(BLOCK_TREES)]
        leaves = [builder.cttz(lane, cgutils.true_bit) for lane in lanes]  # some leaf is always left
        return context.make_tuple(builder, signature.return_type, leaves)

    if masks.layout != "C" or bins.layout != "C":
        return None
    return types.UniTuple(types.uint32, BLOCK_TREES)(masks, bins, row), build
