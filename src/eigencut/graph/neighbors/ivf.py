"""High-dimensional neighbor search with an inverted file (IVF) of k-means cells."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist

from eigencut.graph.neighbors.tiles import (
    PackedTiles,
    Probes,
    argsort_cells,
    assign_to_centers,
    find_nearest_points,
)
from eigencut.graph.neighbors.top_k import Neighbors, select_smallest, unpack_buffers
from eigencut.numerics.dense import MATMUL_SPEEDUP, compute_squared_norms, sum_by_group, take_rows
from eigencut.numerics.jit import kernel
from eigencut.numerics.parallel import map_row_slices
from eigencut.numerics.types import FloatArray, IndexArray

BASE_PROBE_COUNT = 6  # cells per query in an approximate search
EXTRA_CANDIDATE_COUNT = 4  # in an exact search, because rounding may misorder the last candidates
ROUNDING_ERROR = 1e-4  # of a tile's distance, relative to the distances from the cell's center
TIE_TOLERANCE = 2e-7  # relative difference up to which either of two neighbors is right
MIN_RESOLVED_DISTANCE = 0.02  # relative to the distance from the center, for float32 squares


@dataclass(frozen=True)
class IVFIndex:
    """Points sorted by nearest center. Cell i is `points[cell_indptr[i] : cell_indptr[i + 1]]`."""

    points: FloatArray
    centers: FloatArray
    cell_indptr: IndexArray
    exact: bool

    @classmethod
    def from_points(cls, points: FloatArray, exact: bool, seed: int) -> tuple[Self, IndexArray]:
        """Run k-means on a sample. Return the index and the order in which it stores `points`."""
        points = np.ascontiguousarray(points)
        centers = fit_cell_centers(points, seed, lambda *args: assign_to_centers(*args)[0])
        order, cell_indptr = sort_into_cells(assign_to_centers(points, centers)[0], len(centers))
        return cls(take_rows(points, order), centers, cell_indptr, exact), order

    @cached_property
    def _tiles(self) -> PackedTiles:
        return PackedTiles.from_points(self.points, self.cell_indptr, self.centers)

    @cached_property
    def _center_distances(self) -> FloatArray:
        return cdist(self.centers, self.centers)

    def get_probe_count(self, count: int) -> int:
        """Return the number of nearest cells in which to search for `count` neighbors."""
        cell_count = len(self.centers)
        extra_probe_count = 4 * count * cell_count // len(self.points)  # to hold enough candidates
        return min(cell_count, min(BASE_PROBE_COUNT, 2 + count) + extra_probe_count)

    def find_neighbors(self, queries: FloatArray, count: int) -> Neighbors:
        """Return the `count` nearest points of each query; approximately unless `exact`."""
        (point_count, dim), cell_count, tiles = self.points.shape, len(self.centers), self._tiles
        candidate_count = min(point_count, count + EXTRA_CANDIDATE_COUNT * self.exact)
        probe_count = self.get_probe_count(count)
        queries = np.asarray(queries, self.points.dtype)
        nearest_cells = find_nearest_points(queries, self.centers, probe_count).indices
        neighbors = Neighbors.allocate_empty(len(queries), count)

        def search_block(rows: slice) -> None:
            block, cells = np.array(queries[rows], order="C"), nearest_cells[rows]
            buffers = tiles.search_cells(block, cells, candidate_count)
            pending = np.flatnonzero(np.isinf(buffers[:, 0]) | self.exact)
            if len(pending):
                probes = self._find_probes(block[pending], cells[pending], buffers[pending, 0])
                tiles.scan_cells(block, (probes[0], pending[probes[1]]), buffers, candidate_count)
            candidates = unpack_buffers(buffers, candidate_count)
            if self.exact:
                candidates = self._rerank_candidates(block, cells[:, 0], candidates.indices, count)
            neighbors.indices[rows], neighbors.distances[rows] = candidates

        scanned_count = point_count if self.exact else probe_count * point_count / cell_count
        block_size = 256 if self.exact else max(512, min(len(queries) // 32, 8192))
        map_row_slices(search_block, len(queries), scanned_count * dim / MATMUL_SPEEDUP, block_size)
        return neighbors

    def _find_probes(self, queries: FloatArray, cells: IndexArray, sq_radii: FloatArray) -> Probes:
        """Return the probes outside `cells` whose Voronoi boundary is within a query's radius."""
        origin = queries.mean(axis=0, dtype=float)
        centers, rows, own_cells = self.centers - origin, np.arange(len(queries)), cells[:, 0]
        margins = compute_squared_norms(centers) - 2 * (queries - origin) @ centers.T
        margins -= margins[rows, own_cells, None]
        radii = np.sqrt(np.minimum(sq_radii, 1e300))[:, None]
        is_reachable = margins <= 2.02 * radii * self._center_distances[own_cells]
        is_reachable[rows[:, None], cells] = False
        return np.nonzero(is_reachable.T)

    def _rerank_candidates(
        self, queries: FloatArray, own_cells: IndexArray, candidates: IndexArray, count: int
    ) -> Neighbors:
        """Rank `candidates` in float64, and search again where rounding may have hidden a point."""
        distances = compute_pair_distances(queries, self.points, candidates)
        order = np.argsort(distances, axis=1, kind="stable")
        farthest, order = distances[np.arange(len(order)), order[:, -1]], order[:, :count]
        indices = np.take_along_axis(candidates, order, axis=1)
        distances = np.take_along_axis(distances, order, axis=1)
        radii = np.sqrt(compute_squared_norms(queries - self.centers[own_cells]))
        last, reach = distances[:, -1], radii + distances[:, -1]
        is_near_tie = (TIE_TOLERANCE * last < farthest - last) & (
            farthest - last < ROUNDING_ERROR * reach
        )
        imprecise = np.flatnonzero(
            (is_near_tie | (last < MIN_RESOLVED_DISTANCE * radii)) & (last > 0)
        )
        for cell in np.unique(own_cells[imprecise]):
            rows = imprecise[own_cells[imprecise] == cell]
            is_adjacent = self._center_distances[cell] <= 2.02 * reach[rows].max()
            members = np.flatnonzero(np.repeat(is_adjacent, np.diff(self.cell_indptr)))
            selected = select_smallest(cdist(queries[rows], self.points[members]), count)
            indices[rows], distances[rows] = members[selected.indices], selected.distances
        return Neighbors(indices, distances)


def fit_cell_centers(
    points: Any, seed: int, assign: Callable[[FloatArray, FloatArray], IndexArray]
) -> FloatArray:
    """Run k-means on a sample of `points`, with `assign` to find each row's nearest center."""
    cell_count = max(1, min(int(1.2 * len(points) ** 0.5), len(points) // 48))
    rng, size = np.random.default_rng(seed), min(len(points), 24 * cell_count)
    sample = np.asarray(points[rng.choice(len(points), size, replace=False)])
    centers = sample[:cell_count]
    for _ in range(3):
        labels = assign(sample, centers)
        sizes = np.bincount(labels, minlength=len(centers))
        sums = sum_by_group(sample, labels, len(centers))
        centers = (sums[sizes > 0] / sizes[sizes > 0, None]).astype(sample.dtype)
    return centers[_find_greedy_tour(centers)]


def compute_pair_distances(
    queries: FloatArray, points: FloatArray, indices: IndexArray
) -> FloatArray:
    """Return the float64 Euclidean distance from `queries[i]` to each `points[indices[i, j]]`."""
    distances, queries = np.empty(indices.shape), np.ascontiguousarray(queries, points.dtype)
    map_row_slices(
        lambda rows: _fill_distances(queries[rows], points, indices[rows], distances[rows]),
        len(queries),
        indices.shape[1] * (points.shape[1] + 4),
    )
    return distances


@kernel
def _fill_distances(
    queries: FloatArray, points: FloatArray, indices: IndexArray, distances: FloatArray
) -> None:
    for query in range(len(queries)):
        for rank in range(indices.shape[1]):
            point, total = indices[query, rank], 0.0
            for axis in range(points.shape[1]):
                difference = np.float64(queries[query, axis]) - points[point, axis]
                total += difference * difference
            distances[query, rank] = np.sqrt(total)


def sort_into_cells(labels: IndexArray, cell_count: int) -> tuple[IndexArray, IndexArray]:
    """Return the order that sorts points by their cell `labels`, and the offset of each cell."""
    sizes = np.bincount(labels, minlength=cell_count)
    return argsort_cells(labels), np.concatenate([[0], np.cumsum(sizes)])


def _find_greedy_tour(centers: FloatArray) -> IndexArray:
    """Return a nearest-neighbor tour of `centers`, so that adjacent cells are close in memory."""
    centered = centers - centers.mean(axis=0, dtype=float)
    costs = compute_squared_norms(centered) - 2 * centered @ centered.T
    tour = [0]
    for _ in range(len(centers) - 1):
        costs[:, tour[-1]] = np.inf
        tour.append(int(costs[tour[-1]].argmin()))
    return np.array(tour)
