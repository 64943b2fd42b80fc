"""Selection of the k nearest candidates of each query.

A candidate is a float64 key: its squared distance, with its index in the low 29 bits of the
mantissa. One comparison then orders candidates, ties included, and insertion is branchless.
A top-k buffer is a row of keys with the largest first.
"""

from typing import NamedTuple, Self

import numpy as np

from eigencut.numerics.dense import allocate_aligned
from eigencut.numerics.jit import inline_kernel, kernel
from eigencut.numerics.simd import (
    broadcast_scalar,
    compute_less_mask,
    count_set_bits,
    count_trailing_zeros,
    load_vector,
    select_where_less,
    shift_lanes,
    store_vector,
)
from eigencut.numerics.types import FloatArray, IndexArray

TILE_WIDTH = 16  # points whose distances are computed in one SIMD vector
SHIFT_WIDTH = 4  # keys of a sorted buffer that are shifted in one SIMD vector
MASK_WIDTH = 64  # distances that are compared into one bit mask
INDEX_MASK = 2**29 - 1
MAX_SORTED_COUNT = 64  # longer buffers are max-heaps
OVERSELECTION_FACTOR = 1.5  # candidates under the threshold, per requested candidate
# Thresholds are searched among float32 bit patterns, which are ordered like their values.
INFINITY_BITS = 0x7F800000
INITIAL_STEP_BITS = 2**20  # about a tenth of the threshold


class Neighbors(NamedTuple):
    """Neighbor indices and distances, of shape (query_count, count), nearest first."""

    indices: IndexArray
    distances: FloatArray

    @classmethod
    def allocate_empty(cls, query_count: int, count: int) -> Self:
        """Return uninitialized arrays for `count` neighbors of each query."""
        return cls(np.empty((query_count, count), np.int32), np.empty((query_count, count)))

    @classmethod
    def from_blocks(cls, blocks: list[Self]) -> Self:
        """Concatenate the results for consecutive blocks of queries."""
        return cls(*(np.concatenate(arrays) for arrays in zip(*blocks, strict=True)))


def select_smallest(distances: FloatArray, count: int) -> Neighbors:
    """Return the `count` smallest entries of each row of `distances`, by partial sorting."""
    selected = np.argpartition(distances, count - 1, axis=1)[:, :count]
    values = np.take_along_axis(distances, selected, axis=1)
    order = np.argsort(values, axis=1, kind="stable")
    indices = np.take_along_axis(selected, order, axis=1).astype(np.int32)
    return Neighbors(indices, np.take_along_axis(values, order, axis=1).astype(float))


def create_buffers(query_count: int, count: int) -> FloatArray:
    """Return top-k buffers of `count` infinite keys; sorted ones are zero-padded for SIMD."""
    width = count + -count % SHIFT_WIDTH if 1 < count <= MAX_SORTED_COUNT else count
    buffers = allocate_aligned((query_count, width), float)
    buffers.fill(np.inf)
    buffers[:, count:] = 0
    return buffers


def unpack_buffers(buffers: FloatArray, count: int) -> Neighbors:
    """Decode the `count` keys of each buffer. The distances have float32 precision."""
    keys = buffers[:, count - 1 :: -1]
    if count > MAX_SORTED_COUNT and (keys[:, 1:] < keys[:, :-1]).any():
        keys = np.sort(keys)
    bits = keys.view(np.int64)
    indices = bits & INDEX_MASK
    return Neighbors(indices.astype(np.int32), np.sqrt((bits - indices).view(np.float64)))


@inline_kernel
def _pack_key(squared_distance: float, point: int) -> float:
    # The lower bound excludes negative zero and denormals, which are slow.
    bits = np.float64(max(np.float64(squared_distance), 1e-300)).view(np.int64)
    return np.int64(bits & ~INDEX_MASK | point).view(np.float64)


@inline_kernel
def push_tile(
    buffers: FloatArray, query: int, sq_distances: FloatArray, offset: int, first_point: int
) -> None:
    """Push TILE_WIDTH points from `first_point` on, with `sq_distances[offset:]`, to a buffer."""
    tile = load_vector(sq_distances, offset, TILE_WIDTH)
    is_closer = compute_less_mask(tile, broadcast_scalar(buffers[query, 0], tile))
    _push_lanes(buffers, query, sq_distances, offset, first_point, is_closer)


@inline_kernel
def push_run(
    buffers: FloatArray,
    query: int,
    sq_distances: FloatArray,
    size: int,
    first_point: int,
    count: int,
) -> None:
    """Push `size` points, a multiple of TILE_WIDTH, to a buffer for `count` neighbors.

    An insertion costs a mispredicted branch, so a bound that `count` of the lanes' minima lie under
    first rules out most points. `sq_distances` must end in MASK_WIDTH values of scratch space.
    """
    minima = load_vector(sq_distances, 0, TILE_WIDTH)
    for offset in range(TILE_WIDTH, size, TILE_WIDTH):
        tile = load_vector(sq_distances, offset, minima)
        minima = select_where_less(tile, minima, tile, minima)
    bounds = broadcast_scalar(buffers[query, 0], minima)
    closer_count = count_set_bits(compute_less_mask(minima, bounds))
    if closer_count == 0:
        return
    bound = np.float32(buffers[query, 0])
    if closer_count > count:
        store_vector(sq_distances, size, minima)
        for lane in range(TILE_WIDTH):
            value = sq_distances[np.uintp(size + lane)]
            rank = count_set_bits(compute_less_mask(minima, broadcast_scalar(value, minima)))
            bound = min(bound, value if rank >= count else bound)
    for offset in range(0, size, MASK_WIDTH):
        values = load_vector(sq_distances, offset, MASK_WIDTH)
        is_closer = compute_less_mask(values, broadcast_scalar(bound, values))
        is_closer &= (1 << size - offset) - 1 if size - offset < MASK_WIDTH else -1
        _push_lanes(buffers, query, sq_distances, offset, first_point + offset, is_closer)


@inline_kernel
def _push_lanes(
    buffers: FloatArray,
    query: int,
    sq_distances: FloatArray,
    offset: int,
    first_point: int,
    mask: int,
) -> None:
    """Push point `first_point` + i, with `sq_distances[offset + i]`, for each bit i of `mask`."""
    count = buffers.shape[1]
    while mask:
        lane = count_trailing_zeros(mask)
        mask &= mask - 1
        key = _pack_key(sq_distances[offset + lane], first_point + lane)
        if count == 1:
            buffers[query, 0] = key if key < buffers[query, 0] else buffers[query, 0]
        elif count <= MAX_SORTED_COUNT:
            # Each slot receives the key, clamped between its own value and its successor's.
            start, keys = query * count, broadcast_scalar(key, load_vector(buffers, 0, SHIFT_WIDTH))
            current = load_vector(buffers, start, SHIFT_WIDTH)
            for slot in range(start, start + count, SHIFT_WIDTH):
                is_last = slot + SHIFT_WIDTH == start + count
                following = (
                    broadcast_scalar(0, keys)
                    if is_last
                    else load_vector(buffers, slot + SHIFT_WIDTH, keys)
                )
                capped = select_where_less(current, keys, current, keys)
                successors = shift_lanes(current, following)
                store_vector(
                    buffers, slot, select_where_less(capped, successors, successors, capped)
                )
                current = following
        elif key < buffers[query, 0]:  # replace the root of the heap and sift down
            slot, child = 0, 1
            while child < count:
                if child + 1 < count:
                    child += buffers[query, child + 1] > buffers[query, child]
                if buffers[query, child] <= key:
                    break
                buffers[query, slot] = buffers[query, child]
                slot, child = child, 2 * child + 1
            buffers[query, slot] = key


@kernel
def push_rows(
    buffers: FloatArray, queries: IndexArray, table: FloatArray, columns: IndexArray, offset: int
) -> None:
    """Push the distance `table[i, columns[j]]` to buffer `queries[i]`, as point `offset` + j."""
    values = np.full(len(columns) + TILE_WIDTH, np.inf)
    for row in range(len(queries)):
        for point in range(len(columns)):
            values[point] = table[row, np.uintp(columns[point])]
        for point in range(0, len(columns), TILE_WIDTH):
            push_tile(buffers, queries[row], values, point, offset + point)


def select_by_threshold(
    sq_distances: FloatArray, tile_starts: IndexArray, indptr: IndexArray, count: int
) -> FloatArray:
    """Return the `count` smallest keys of each row in ascending order, padded with inf.

    Only the keys under a threshold are sorted. Counting them is branchless, unlike `push_tile`.
    Row i has the tiles `indptr[i]:indptr[i + 1]` of `sq_distances`, which must end in MASK_WIDTH
    padding values. `tile_starts` holds the first point of each tile.
    """
    keys = np.full((len(indptr) - 1, int(OVERSELECTION_FACTOR * count) + 4), np.inf)
    _collect_keys(sq_distances, tile_starts, indptr, count, keys)
    keys.sort(axis=1)
    return keys[:, :count]


@inline_kernel
def _decode_threshold(bits: int) -> np.float32:
    return np.int32(bits).view(np.float32) if bits else np.float32(-np.inf)


@kernel
def _collect_keys(
    values: FloatArray, tile_starts: IndexArray, indptr: IndexArray, count: int, keys: FloatArray
) -> None:
    capacity, guess = keys.shape[1], INFINITY_BITS // 2
    for row in range(len(keys)):
        start, stop = indptr[row] * TILE_WIDTH, indptr[row + 1] * TILE_WIDTH
        # Galloping search from the previous threshold. Fewer than `count` values are under `low`.
        low, high, low_count, step = 0, INFINITY_BITS + 1, 0, INITIAL_STEP_BITS
        while high - low > 1:
            threshold, hit_count = _decode_threshold(guess), np.int32(0)
            for index in range(np.uintp(start), np.uintp(stop)):
                hit_count = np.int32(hit_count + np.int32(values[index] < threshold))
            if hit_count < count:
                low, low_count = guess, int(hit_count)
                guess = min(guess + step, (low + high) // 2)
            else:
                high = guess
                if hit_count <= capacity:
                    break
                guess = max(guess - step, (low + high) // 2)
            step = min(2 * step, INFINITY_BITS)
        guess = min(high, INFINITY_BITS)
        low_threshold, key_count, free_count = _decode_threshold(low), 0, capacity - low_count
        thresholds = broadcast_scalar(_decode_threshold(guess), load_vector(values, 0, MASK_WIDTH))
        for offset in range(start, stop, MASK_WIDTH):
            mask = compute_less_mask(load_vector(values, offset, MASK_WIDTH), thresholds)
            mask &= (1 << stop - offset) - 1 if stop - offset < MASK_WIDTH else -1
            while mask:
                slot = np.uintp(offset + count_trailing_zeros(mask))
                mask &= mask - 1
                free_count -= values[slot] >= low_threshold
                if free_count >= 0 or values[slot] < low_threshold:  # only ties exceed `capacity`
                    tile, lane = slot // np.uintp(TILE_WIDTH), np.int32(slot % np.uintp(TILE_WIDTH))
                    keys[row, key_count] = _pack_key(values[slot], tile_starts[tile] + lane)
                    key_count += 1
