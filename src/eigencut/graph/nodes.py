"""The nodes of the graph: all rows or the distinct rows, and their nearest neighbors."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from eigencut.config.options import TWO_LAYER_AFFINITIES
from eigencut.config.resolved import ResolvedConfig
from eigencut.graph.backend import select_backend
from eigencut.graph.feature_transform import FIT_SAMPLE_SIZE, FeatureTransform
from eigencut.graph.neighbors.brute_force import PrecomputedIndex
from eigencut.graph.neighbors.search import (
    NeighborIndex,
    find_neighbors_excluding_self,
)
from eigencut.graph.neighbors.top_k import Neighbors
from eigencut.numerics.dense import invert_permutation, take_rows
from eigencut.numerics.sampling import find_unique_hashes
from eigencut.numerics.types import FloatArray, IndexArray, Matrix

MIN_NODE_WEIGHT = 1e-9  # for a node whose rows have weight zero


class NodeKind(Enum):
    """What the input gives for each node."""

    POINTS = auto()  # coordinates: the feature transform, `index` and `points` are set
    DISTANCES = auto()  # distances to the other nodes: only `index` is set
    GRAPH = auto()  # edges: none of them is set


@dataclass(frozen=True)
class Nodes:
    """A node is a row, a set of duplicate rows, or a representative with its assigned rows."""

    kind: NodeKind
    node_weights: FloatArray  # the number or total sample weight of each node's rows
    feature_transform: FeatureTransform | None = None
    index: NeighborIndex | None = None
    is_sampled: bool = False  # whether the nodes are representatives
    is_pooled: bool = False  # whether a weight includes nearby rows as well as duplicates
    sample_points: Matrix | None = None  # if pooled: a uniform sample of unsmoothed rows
    # If the nodes are microclusters: the variance of each one's rows, and that of their mean.
    variances: FloatArray | None = None

    @property
    def points(self) -> Any:
        """The transformed coordinates, dense or sparse; None unless `kind` is POINTS."""
        return getattr(self.index, "points", None)

    def transform_rows(self, rows: Any) -> Any:
        """Apply the feature transform to encoded `rows`. Distances are returned unchanged."""
        return (
            rows if self.feature_transform is None else self.feature_transform.transform_rows(rows)
        )

    def find_nearest_nodes(self, points: Any, count: int = 1) -> Neighbors:
        """Return up to `count` nearest nodes of each of the transformed `points`."""
        assert self.index is not None
        return self.index.find_neighbors(points, min(count, len(self.node_weights)))

    def assign_rows(self, rows: Matrix) -> IndexArray:
        """Return the nearest node of each of the encoded `rows`."""
        return self.find_nearest_nodes(self.transform_rows(rows)).indices[:, 0]


@dataclass(frozen=True)
class NeighborSearchResult:
    """The nodes, the node of each row, and the nearest neighbors of each node."""

    nodes: Nodes
    row_to_node: IndexArray | None  # None for chunked input whose points were not kept
    neighbors: Neighbors | None = None
    row_points: Any = None  # the transformed rows, if the nodes are representatives


def create_row_nodes(
    matrix: Matrix, config: ResolvedConfig, weights: FloatArray | None = None
) -> NeighborSearchResult:
    """Create one node for each row of `matrix`."""
    rows = np.arange(matrix.shape[0], dtype=np.int32)
    weights = np.ones(len(rows)) if weights is None else weights
    if config.affinity in ("precomputed", *TWO_LAYER_AFFINITIES):
        return NeighborSearchResult(Nodes(NodeKind.GRAPH, weights), rows)
    if config.metric == "precomputed":
        return NeighborSearchResult(
            Nodes(NodeKind.DISTANCES, weights, None, PrecomputedIndex()), rows
        )
    transform = FeatureTransform.fit(matrix[:: len(rows) // FIT_SAMPLE_SIZE + 1], config, matrix)
    points = select_backend(config.device).transform_rows(transform, matrix)
    index, row_to_node = index_points(points, config)
    nodes = Nodes(NodeKind.POINTS, np.bincount(row_to_node, weights), transform, index)
    return NeighborSearchResult(nodes, row_to_node)


def create_distinct_nodes(
    matrix: Matrix,
    hashes: IndexArray,
    config: ResolvedConfig,
    weights: FloatArray | None,
    transform: FeatureTransform | None = None,
) -> NeighborSearchResult:
    """Create one node for each set of rows of `matrix` with equal `hashes`."""
    rows, row_to_node = find_unique_hashes(hashes)
    if config.metric == "precomputed":
        totals = 1.0 * np.bincount(row_to_node, weights)
        return NeighborSearchResult(
            Nodes(NodeKind.DISTANCES, totals, None, PrecomputedIndex(rows)), row_to_node
        )
    transform = transform or FeatureTransform.fit(matrix[rows[:FIT_SAMPLE_SIZE]], config, matrix)
    points = select_backend(config.device).transform_rows(transform, matrix)
    points = take_rows(points, rows) if isinstance(points, np.ndarray) else points[rows]
    index, positions = index_points(points, config)
    totals = 1.0 * np.bincount(row_to_node := positions[row_to_node], weights)
    return NeighborSearchResult(Nodes(NodeKind.POINTS, totals, transform, index), row_to_node)


def find_node_neighbors(
    index: NeighborIndex | None, count: int, distances: Any = None
) -> Neighbors:
    """Return up to `count` nearest other nodes of each node, from its points or `distances`."""
    assert index is not None
    queries, columns = getattr(index, "points", distances), getattr(index, "columns", None)
    node_count = queries.shape[0] if columns is None else len(columns)
    return find_neighbors_excluding_self(index, queries, min(count, node_count - 1))


def index_points(points: Matrix, config: ResolvedConfig) -> tuple[NeighborIndex, IndexArray]:
    """Return a neighbor index of `points`, and the position of each point in it."""
    index, order = select_backend(config.device).build_index(points, config)
    return index, invert_permutation(order)
