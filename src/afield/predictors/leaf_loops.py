"""The compiled loops of `leaf_masks`. Importing this loads Numba."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from afield.arrays import Array
from afield.numerics.compiling import compiled
from afield.predictors.leaf_masks import BLOCK_BYTES, DE_BRUIJN, MOST_LEAVES, RUN_TREES, LeafMasks

BLOCK_LOOK_UPS = BLOCK_BYTES // 4  # each for one wide mask, or a pair of narrow ones
SEARCHED_ROWS = 256
SUMMED_ROWS = 512  # whose leaves in one block are found, and then summed


def compiled_scores(trees: LeafMasks, rows: Array) -> Array:
    """`trees.scores(rows)`."""
    bins = _find_bins(np.ascontiguousarray(rows.T[trees.columns]), trees.starts, trees.edges)
    sums = _direction_sums(bins, trees.masks, trees.look_ups, trees.run_directions)
    return np.ascontiguousarray(sums.T) @ trees.directions


@compiled()
def _find_bins(columns: Array, starts: Array, edges: Array) -> Array:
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
def _direction_sums(bins: Array, masks: Array, look_ups: Array, run_directions: Array) -> Array:
    """(d, n) the sum of each direction's leaves. All the rows pass through one block while it is in cache."""
    # The masks' type fixes these while compiling, so that the innermost loop is unrolled.
    is_paired = np.iinfo(masks.dtype).bits == 16
    run_look_ups = RUN_TREES // 2 if is_paired else RUN_TREES
    width = 256 if is_paired else MOST_LEAVES
    sums = np.zeros((run_directions[-1] + 1, len(bins)))
    codes = np.empty((SUMMED_ROWS, BLOCK_LOOK_UPS), dtype=np.uint8)
    for block in range(len(masks)):
        own_masks = masks[block]
        for first in range(0, len(bins), SUMMED_ROWS):
            own_bins = bins[first : first + SUMMED_ROWS]
            for row in range(len(own_bins)):
                _find_codes(own_masks, own_bins, row, codes)  # type: ignore[call-arg]
            for lane in range(0, BLOCK_LOOK_UPS, run_look_ups):
                start = block * BLOCK_LOOK_UPS + lane
                # From the run's start on, and flat, so that the offsets below are constants.
                run_values = look_ups.ravel()[start * width :]
                run_codes = codes.ravel()[lane:]
                run_sums = sums[run_directions[start // run_look_ups], first:]
                for row in range(len(own_bins)):
                    total = run_sums[row]
                    for step in range(run_look_ups):
                        total += run_values[step * width + run_codes[np.uintp(row * BLOCK_LOOK_UPS + step)]]
                    run_sums[row] = total
    return sums


@intrinsic
def _find_codes(typing_context: Any, masks: Any, bins: Any, row: Any, codes: Any) -> Any:
    """Sets `codes[row]` to the code of the first leaf that all of `masks[bins[row]]` allow, for each tree of a block.

    Codes of four bits go two to a byte. This is written with LLVM's vectors, as Numba does not vectorise so short a
    loop, and takes five times as long.
    """
    bits = masks.dtype.bitwidth
    factor, shift = DE_BRUIJN[bits]
    lanes = 8 * BLOCK_BYTES // bits
    vector = ir.VectorType(ir.IntType(bits), lanes)
    packed = ir.VectorType(ir.IntType(8), BLOCK_LOOK_UPS)
    places = ir.VectorType(ir.IntType(32), BLOCK_LOOK_UPS)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def vector_at(array: Any, index: Any, kind: Any = vector) -> Any:
            return builder.gep(builder.bitcast(array.data, kind.as_pointer()), [index])

        mask_array = context.make_array(masks)(context, builder, arguments[0])
        bin_array = context.make_array(bins)(context, builder, arguments[1])
        code_array = context.make_array(codes)(context, builder, arguments[3])
        width = builder.extract_value(bin_array.shape, 1)
        own_bins = builder.gep(bin_array.data, [builder.mul(arguments[2], width)])
        possible = cgutils.alloca_once_value(builder, vector([-1] * lanes))
        with cgutils.for_range(builder, width) as loop:
            mask = builder.load(vector_at(mask_array, builder.load(builder.gep(own_bins, [loop.index]))), align=2)
            builder.store(builder.and_(builder.load(possible), mask), possible)
        left = builder.load(possible)
        lowest_bit = builder.and_(left, builder.neg(left))
        found = builder.lshr(builder.mul(lowest_bit, vector([factor] * lanes)), vector([shift] * lanes))
        found = builder.trunc(found, ir.VectorType(ir.IntType(8), lanes))
        if lanes > BLOCK_LOOK_UPS:
            even, odd = (builder.shuffle_vector(found, found, places(list(range(at, lanes, 2)))) for at in (0, 1))
            found = builder.or_(builder.shl(even, packed([4] * BLOCK_LOOK_UPS)), odd)
        builder.store(found, vector_at(code_array, arguments[2], packed), align=1)
        return context.get_dummy_value()

    if any(array.layout != "C" for array in (masks, bins, codes)):
        return None
    return types.void(masks, bins, row, codes), build
