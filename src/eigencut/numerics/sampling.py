"""Stratified sampling of clusters, and min-hash sampling of distinct rows.

Equal rows have equal 64-bit hashes. Sorting by hash shuffles the distinct rows independently of how
the input was ordered or partitioned, so the lowest hashes are a uniform sample (bottom-k sampling).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import getitem
from typing import Any, Self

import numpy as np
from scipy import sparse

from eigencut.numerics.chunks import ChunkedMatrix, Merge
from eigencut.numerics.device import DeviceMatrix
from eigencut.numerics.jit import inline_kernel, kernel
from eigencut.numerics.parallel import map_row_slices
from eigencut.numerics.types import Array, FloatArray, IndexArray

type RowTaker = Callable[[Any, IndexArray], Any]


def sample_clusters(
    labels: IndexArray, counts: IndexArray, weights: Array | None = None
) -> list[IndexArray]:
    """Draw up to `counts` members of each cluster, one from each stratum of equal weight.

    A cluster whose total weight is at most its count is taken whole, each member by its weight.
    """
    totals = np.bincount(labels, weights, len(counts))
    counts = np.minimum(counts, np.ceil(totals)).astype(np.int64)
    stops = np.cumsum(counts)
    starts = stops - counts
    strata = np.arange(stops[-1]) - np.repeat(starts, counts)
    # A fixed offset would alias with a column that is periodic in the row order.
    offsets = np.random.default_rng(0).uniform(0.001, 0.999, stops[-1])
    targets = (strata + offsets) * np.repeat(totals / np.maximum(counts, 1), counts)
    members = np.zeros(stops[-1], np.int64)
    weights = np.ones(1) if weights is None else weights.astype(float)
    _select_members(
        np.ascontiguousarray(labels, np.int32), weights, targets, starts, stops, members
    )
    return np.split(members, stops[:-1])


@kernel
def _select_members(
    labels: Array, weights: Array, targets: Array, cursors: Array, stops: Array, out: Array
) -> None:
    """Write to `out` the member at which its cluster's cumulative weight exceeds each target."""
    cumulative = np.zeros(len(stops))
    for member in range(len(labels)):
        cluster = labels[member]
        cumulative[cluster] += weights[min(member, len(weights) - 1)]  # one weight is broadcast
        while cursors[cluster] < stops[cluster] and targets[cursors[cluster]] < cumulative[cluster]:
            out[cursors[cluster]] = member
            cursors[cluster] += 1


def compute_row_hashes(rows: Any, seed: int) -> IndexArray:
    """Return a 64-bit hash of the values of each row of a dense or sparse matrix."""
    rng = np.random.default_rng(seed)
    if sparse.issparse(rows):
        rows = rows @ rng.standard_normal((rows.shape[1], 2))
    keys = rng.integers(2**64, size=(2, rows.shape[1]), dtype=np.uint64) | np.uint64(1)
    if isinstance(rows, DeviceMatrix):
        return _mix_bits.py_func(rows.sum_keyed_words(keys) + keys[0, 0])
    hashes = np.empty(len(rows), np.uint64)

    def hash_slice(span: slice) -> None:
        dtype = np.float32 if rows.dtype == np.float32 else float
        values = np.ascontiguousarray(rows[span], dtype).view()
        values.flags.writeable = False  # so that a read-only input needs no kernel of its own
        _hash_rows(values, keys, hashes[span])

    map_row_slices(hash_slice, len(rows), 2 * rows.shape[1] + 8)
    return hashes


@kernel
def _hash_rows(rows: FloatArray, keys: IndexArray, out: IndexArray) -> None:
    shift, low_mask = np.uint64(32), np.uint64(0xFFFFFFFF)
    for row in range(len(rows)):
        state = keys[0, 0]
        for column in range(rows.shape[1]):
            word = np.float64(rows[row, column]).view(np.uint64)
            word = word if word << np.uint64(1) else np.uint64(0)  # -0.0 equals 0.0
            state += (word & low_mask) * keys[0, column] + (word >> shift) * keys[1, column]
        out[row] = _mix_bits(state)


@inline_kernel
def _mix_bits(state: Any) -> Any:
    """Apply the SplitMix64 finalizer, so that evenly spaced rows get uncorrelated hashes."""
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


def find_unique_hashes(hashes: IndexArray) -> tuple[IndexArray, IndexArray]:
    """Return a row index for each unique hash, in ascending hash order, and the inverse mapping."""
    order = np.argsort(hashes)
    sorted_hashes = hashes[order]
    is_first = np.concatenate([[True], sorted_hashes[1:] != sorted_hashes[:-1]])[: len(hashes)]
    inverse = np.empty(len(hashes), np.int32)
    inverse[order] = np.cumsum(is_first) - 1
    return order[is_first], inverse


def select_lowest_hashes(
    hashes: IndexArray, size: int, weights: Array | None = None, max_fraction: float = 1.0
) -> tuple[IndexArray, FloatArray]:
    """Return a row index for each of the `size` lowest unique hashes, and its total of `weights`.

    Only hashes in the lowest `max_fraction` of the 64-bit range are considered.
    """
    fraction = min(1.2 * size / max(len(hashes), 1), max_fraction)
    while True:
        rows = np.flatnonzero(hashes <= np.uint64(min(fraction * 2.0**64, 2**64 - 1)))
        unique, inverse = find_unique_hashes(hashes[rows])
        if len(unique) >= size or fraction >= max_fraction:
            totals = np.bincount(inverse, None if weights is None else weights[rows])
            return rows[unique[:size]], totals[:size].astype(float)
        fraction = min(fraction * max(2, 1.2 * size / max(len(unique), 1)), max_fraction)


def reduce_by_chunk[T](rows: Any, function: Callable[[Any], T], merge: Merge[T]) -> T:
    """Return ``function(rows)``; for a ChunkedMatrix, `merge` the results of its chunks."""
    return rows.map_reduce(function, merge) if isinstance(rows, ChunkedMatrix) else function(rows)


def stack_matrices(matrices: list[Any]) -> Any:
    """Stack dense or sparse `matrices` vertically."""
    is_sparse = sparse.issparse(matrices[0])
    return sparse.vstack(matrices, format="csr") if is_sparse else np.concatenate(matrices)


@dataclass(frozen=True)
class MinHashSample:
    """The at most `size` distinct rows with the lowest hashes, in ascending hash order."""

    size: int
    rows: Any
    row_hashes: IndexArray
    multiplicities: FloatArray  # the number of occurrences of each row

    @classmethod
    def from_rows(cls, rows: Any, size: int, seed: int, take: RowTaker = getitem) -> Self:
        """Sample `size` distinct rows of a matrix or a ChunkedMatrix, as `take` extracts them."""
        fraction = 1.0
        if isinstance(rows, ChunkedMatrix):
            # A chunk returns only the rows that are likely to be sampled.
            fraction = min((1.2 * size + 100) / rows.shape[0], 1.0)
        sample = reduce_by_chunk(
            rows, partial(cls._from_chunk, size, seed, take, fraction), cls.merge_samples
        )
        if len(sample.row_hashes) < size and fraction < 1:  # many rows are duplicates
            return reduce_by_chunk(
                rows, partial(cls._from_chunk, size, seed, take, 1.0), cls.merge_samples
            )
        return sample

    @classmethod
    def from_hashes(
        cls,
        rows: Any,
        hashes: IndexArray,
        size: int,
        take: RowTaker = getitem,
        max_fraction: float = 1.0,
    ) -> Self:
        """Sample `size` distinct `rows` by their `hashes`; see `select_lowest_hashes`."""
        kept, counts = select_lowest_hashes(hashes, size, None, max_fraction)
        return cls(size, take(rows, kept), hashes[kept], counts)

    @classmethod
    def merge_samples(cls, samples: list[Self]) -> Self:
        """Return the sample of the union of the rows that `samples` were drawn from."""
        size, hashes = samples[0].size, np.concatenate([sample.row_hashes for sample in samples])
        kept, counts = select_lowest_hashes(
            hashes, size, np.concatenate([sample.multiplicities for sample in samples])
        )
        return cls(
            size, stack_matrices([sample.rows for sample in samples])[kept], hashes[kept], counts
        )

    @classmethod
    def _from_chunk(
        cls, size: int, seed: int, take: RowTaker, max_fraction: float, rows: Any
    ) -> Self:
        return cls.from_hashes(rows, compute_row_hashes(rows, seed), size, take, max_fraction)
