"""Representatives: a uniform sample or its microclusters, plus the rows that those fail to cover.

Each step maps one chunk of rows to a mergeable result, so it is independent of row order and chunk
boundaries.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from eigencut.config.resolved import (
    EUCLIDEAN_METRICS,
    KD_TREE_MAX_DIMENSIONS,
    MAX_REPRESENTATIVES,
    ResolvedConfig,
)
from eigencut.graph import microclusters
from eigencut.graph.feature_transform import FIT_SAMPLE_SIZE, FeatureTransform
from eigencut.graph.neighbors.dimension import estimate_dimension
from eigencut.graph.neighbors.kd_tree import KDTree
from eigencut.graph.neighbors.search import NeighborIndex
from eigencut.graph.neighbors.top_k import Neighbors
from eigencut.graph.nodes import (
    NeighborSearchResult,
    NodeKind,
    Nodes,
    create_distinct_nodes,
    find_node_neighbors,
    index_points,
)
from eigencut.graph.row_source import RowSource, draw_rows, transform_rows
from eigencut.numerics.chunks import ChunkedMatrix
from eigencut.numerics.dense import invert_permutation
from eigencut.numerics.device import to_host
from eigencut.numerics.sampling import (
    MinHashSample,
    compute_row_hashes,
    select_lowest_hashes,
    stack_matrices,
)
from eigencut.numerics.types import FloatArray, IndexArray, Matrix

COVERAGE_FACTOR = 5  # a representative's radius, relative to the k-distances of its neighbors
CALIBRATION_SAMPLE_SIZE = 2000  # rows that set the novelty threshold
MIN_DIMENSION_RATIO = 0.8  # intrinsic dimension per column below which the sample is enlarged


class RowAssignment(NamedTuple):
    """Per-row results that are kept for points in memory, to avoid a second search."""

    row_to_node: IndexArray
    uncovered_rows: IndexArray


@dataclass(frozen=True)
class AssignmentCounts:
    """The row weight that each representative covers, and a sample of the uncovered points."""

    covered_weights: FloatArray
    uncovered_sample: MinHashSample
    uncovered_weight: float
    assignment: RowAssignment | None = None

    @classmethod
    def merge_chunks(cls, chunks: list[Self]) -> Self:
        """Sum the weights and merge the samples of `chunks`."""
        return cls(
            np.sum([chunk.covered_weights for chunk in chunks], axis=0),
            MinHashSample.merge_samples([chunk.uncovered_sample for chunk in chunks]),
            sum(chunk.uncovered_weight for chunk in chunks),
        )

    @property
    def node_weights(self) -> FloatArray:
        """The weights of the representatives, followed by those of the uncovered sample."""
        counts = self.uncovered_sample.multiplicities
        rescaled_counts = counts * (self.uncovered_weight / (counts.sum() or 1))
        return np.concatenate([np.maximum(self.covered_weights, 1.0), rescaled_counts])


@dataclass(frozen=True)
class RepresentativeAssigner:
    """Assigns each row to its nearest representative, if it is within that one's radius."""

    transform: FeatureTransform
    config: ResolvedConfig
    index: NeighborIndex
    radii: FloatArray
    max_hash: np.uint64  # rows with a hash up to this value are representatives themselves

    def count_rows(self, source: RowSource) -> AssignmentCounts:
        """Assign all rows of `source`, and sum their weights by representative."""
        if source.hashes is None:
            return source.rows.map_reduce(self._count_chunk, AssignmentCounts.merge_chunks)
        return self._count_points(source.points, source.hashes.take, source.weights)

    def _count_chunk(self, rows: Matrix) -> AssignmentCounts:
        points, seed = transform_rows(self.transform, self.config, rows), self.config.seed
        counts = self._count_points(
            points, lambda subset: compute_row_hashes(rows[subset], seed), None
        )
        return replace(counts, assignment=None)

    def _count_points(
        self,
        points: Any,
        get_hashes: Callable[[IndexArray], IndexArray],
        weights: FloatArray | None,
    ) -> AssignmentCounts:
        indices, distances = self.index.find_neighbors(points, 1)
        nodes, node_count = indices[:, 0], len(self.radii)
        outside = np.flatnonzero(distances[:, 0] > self.radii[nodes])
        hashes = get_hashes(outside)
        uncovered, hashes = outside[hashes > self.max_hash], hashes[hashes > self.max_hash]
        uncovered_weights = np.ones(len(uncovered)) if weights is None else weights[uncovered]
        kept, counts = select_lowest_hashes(hashes, size := node_count // 4 + 1, uncovered_weights)
        totals = np.bincount(nodes, weights, node_count)
        return AssignmentCounts(
            totals - np.bincount(nodes[uncovered], uncovered_weights, node_count),
            MinHashSample(size, to_host(points[uncovered[kept]]), hashes[kept], counts),
            float(uncovered_weights.sum()),
            RowAssignment(nodes, uncovered),
        )


def find_default_nodes(
    rows: Any, config: ResolvedConfig, count: int, weights: FloatArray | None
) -> NeighborSearchResult:
    """Return the distinct `rows` or their representatives as nodes, with `count` neighbors."""
    is_chunked = isinstance(rows, ChunkedMatrix)
    size = config.n_representatives or (rows.shape[0] if is_chunked else None)
    hashes, transform = None if is_chunked else compute_row_hashes(rows, config.seed), None
    has_means = config.metric in EUCLIDEAN_METRICS and not (config.exact and sparse.issparse(rows))
    if has_means and rows.shape[1] > KD_TREE_MAX_DIMENSIONS:
        cell_count = _choose_cell_count(rows.shape[0], config, weights)
        if size or cell_count:
            population = rows.sample if is_chunked and rows.sample is not None else rows
            pilot = draw_rows(population, hashes, FIT_SAMPLE_SIZE, config.seed).rows
            transform = FeatureTransform.fit(pilot, config, row_count=rows.shape[0])
            if cell_count and microclusters.is_noise_dominated(transform.transform_rows(pilot)):
                size = min(cell_count, size or cell_count)
            if size:
                source = RowSource(rows, transform, config, weights, hashes).load_points()
                return _fit_microclusters(source, max(size, 2), count)
    if size:
        return _sample_representatives(rows, hashes, config, count, weights, max(size, 2))
    assert hashes is not None
    transform = None if transform and transform.whitening else transform  # that uses all rows
    search = create_distinct_nodes(rows, hashes, config, weights, transform)
    return replace(search, neighbors=find_node_neighbors(search.nodes.index, count, rows))


def _choose_cell_count(
    row_count: int, config: ResolvedConfig, weights: FloatArray | None
) -> int | None:
    """Return the number of microclusters for noisy rows, unless `config` determines the nodes."""
    if config.exact or config.n_neighbors or "n_representatives" in config.given:
        return None
    total = row_count if weights is None else float(weights.sum())
    return microclusters.choose_cell_count(total, config.n_clusters or config.min_clusters)


def _sample_representatives(
    rows: Any,
    hashes: IndexArray | None,
    config: ResolvedConfig,
    count: int,
    weights: FloatArray | None,
    size: int,
) -> NeighborSearchResult:
    """Create nodes from a sample of `size` rows, with `count` neighbors."""
    sample = draw_rows(rows, hashes, size, config.seed)
    transform = FeatureTransform.fit(sample.rows[:FIT_SAMPLE_SIZE], config, sample.rows)
    source = RowSource(rows, transform, config, weights, hashes)
    sample = replace(sample, rows=to_host(transform_rows(transform, config, sample.rows)))
    if sample.multiplicities.sum() == rows.shape[0]:
        return _use_whole_sample(source, sample, count)
    index, _ = index_points(sample.rows, config)
    neighbors = find_node_neighbors(index, count)
    # A low intrinsic dimension indicates curves or tight groups that need a denser sample.
    can_grow = "n_representatives" not in config.given and size < MAX_REPRESENTATIVES
    if can_grow and isinstance(index, KDTree):
        dimension = min(estimate_dimension(neighbors.distances, local) for local in (False, True))
        if dimension < MIN_DIMENSION_RATIO * sample.rows.shape[1]:
            return _sample_representatives(rows, hashes, config, count, weights, 4 * size)
    source = source if hashes is None else source.load_points()
    return _assign_rows(source, sample, index, neighbors, sample.row_hashes[-1])


def _fit_microclusters(source: RowSource, size: int, count: int) -> NeighborSearchResult:
    """Create at most `size` nodes by k-means on a larger sample, with `count` neighbors."""
    training_size = min(microclusters.ROWS_PER_CELL * size, microclusters.MAX_TRAINING_ROWS)
    sample = source.draw_points(max(training_size, 2 * size))
    if len(sample.rows) <= size:
        return _use_whole_sample(source, sample, count)
    means, sizes, inertias = microclusters.fit_cells(sample.rows, size, source.config)
    if len(means) < 2 * (source.config.n_clusters or 1):  # too many cells were dropped
        hashes = None if source.is_chunked else source.hashes
        return _sample_representatives(
            source.rows, hashes, source.config, count, source.weights, size
        )
    index, positions = index_points(means, source.config)
    neighbors, order = find_node_neighbors(index, count), invert_permutation(positions)
    variances = None
    # A wide neighborhood, as for texts, is meant to span the gaps between cells.
    if len(sample.rows) >= microclusters.MIN_ROWS_PER_CELL * size and not source.config.n_neighbors:
        variances = microclusters.estimate_variances(
            sizes[order], inertias[order], neighbors.indices
        )
    sample = replace(sample, rows=sample.rows[:CALIBRATION_SAMPLE_SIZE].copy())
    return _assign_rows(source, sample, index, neighbors, np.uint64(0), variances)


def _use_whole_sample(source: RowSource, sample: MinHashSample, count: int) -> NeighborSearchResult:
    """Create a node for each point of `sample`, which holds every distinct row."""
    index, positions = index_points(sample.rows, source.config)
    row_to_node, totals = None, sample.multiplicities[invert_permutation(positions)]
    if source.hashes is not None and not source.is_chunked:
        row_to_node = positions[np.searchsorted(sample.row_hashes, source.hashes)]
        totals = totals if source.weights is None else np.bincount(row_to_node, source.weights)
    nodes = Nodes(NodeKind.POINTS, totals, source.transform, index, is_sampled=source.is_chunked)
    return NeighborSearchResult(nodes, row_to_node, find_node_neighbors(index, count))


def _assign_rows(
    source: RowSource,
    sample: MinHashSample,
    index: Any,
    neighbors: Neighbors,
    max_hash: np.uint64,
    variances: FloatArray | None = None,
) -> NeighborSearchResult:
    """Weight the points of `index` by their nearest rows, and add nodes for uncovered rows."""
    config, radii = source.config, _compute_coverage_radii(neighbors)
    counts = RepresentativeAssigner(source.transform, config, index, radii, max_hash).count_rows(
        source
    )
    totals = counts.node_weights
    old_to_new: IndexArray = np.arange(len(radii), dtype=np.int32)
    if counts.uncovered_weight:
        points = stack_matrices([index.points, counts.uncovered_sample.rows])
        index, old_to_new = index_points(points, config)
        neighbors = find_node_neighbors(index, neighbors.indices.shape[1])
        totals = totals[order := invert_permutation(old_to_new)]
        if variances is not None:  # an uncovered row is a cell of one
            added = np.full((len(order) - len(variances), 2), np.median(variances[:, 0]))
            variances = np.vstack([variances, added])[order]
    nodes = Nodes(
        NodeKind.POINTS,
        totals,
        source.transform,
        index,
        is_sampled=True,
        is_pooled=True,
        sample_points=sample.rows[:CALIBRATION_SAMPLE_SIZE].copy(),
        variances=variances,
    )
    # Chunks are labeled as by `predict`, whose search the rebuilt index may answer differently.
    if counts.assignment is None or (source.is_chunked and counts.uncovered_weight):
        return NeighborSearchResult(nodes, None, neighbors)
    (row_to_node, uncovered), row_points = counts.assignment, to_host(source.points)
    row_to_node = old_to_new[row_to_node]
    if len(uncovered):
        row_to_node[uncovered] = nodes.find_nearest_nodes(row_points[uncovered]).indices[:, 0]
    return NeighborSearchResult(nodes, row_to_node, neighbors, row_points)


def _compute_coverage_radii(neighbors: Neighbors) -> FloatArray:
    """Return each representative's radius, from the median k-distance of its `neighbors`.

    An isolated one gets radius 0, because it may be the only sample of a small, distant cluster.
    """
    k_distances = neighbors.distances[:, -1]
    medians = np.sort(k_distances[neighbors.indices], axis=1)[:, neighbors.indices.shape[1] // 2]
    return np.where(k_distances <= COVERAGE_FACTOR * medians, COVERAGE_FACTOR * medians, 0)
