"""Row-to-node maps for rows in memory and in chunks, which carry node results to the rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eigencut.config.constraints import RowConstraints
from eigencut.graph.build import AffinityGraph
from eigencut.graph.nodes import Nodes
from eigencut.graph.row_mapping import find_first_rows
from eigencut.numerics.chunks import ChunkedMatrix
from eigencut.numerics.dense import invert_permutation
from eigencut.numerics.jit import kernel
from eigencut.numerics.parallel import use_threads
from eigencut.numerics.types import Array, BoolArray, FloatArray, IndexArray, Matrix
from eigencut.partition.hierarchy import Hierarchy
from eigencut.result.classifier import NeighborClassifier, find_nearest_with_label
from eigencut.result.outliers import OutlierThresholds


class RowLabels(NamedTuple):
    """The rows' clusters, numbered by descending size and then by first appearance."""

    codes: IndexArray
    sizes: IndexArray
    ranks: IndexArray  # the code of each node label


@dataclass(frozen=True)
class InMemoryRowMap:
    """A stored map from rows to nodes."""

    row_to_node: IndexArray
    points: Matrix | None = None  # each row's own coordinates, if the nodes are representatives

    def label_rows(
        self,
        affinity_graph: AffinityGraph,
        node_labels: IndexArray,
        constraints: RowConstraints | None = None,
    ) -> RowLabels:
        """Label the rows from `node_labels`. Known classes keep their codes."""
        labels, cluster_count = node_labels[self.row_to_node], int(node_labels.max()) + 1
        if self.points is not None:
            classifier = NeighborClassifier.from_graph(affinity_graph, node_labels)
            voted = classifier.predict_points(self.points, self.row_to_node)
            if constraints and constraints.has_label_constraints:
                voted = np.where(constraints.groups < 0, voted, labels)
            is_emptied = np.bincount(voted, minlength=cluster_count) == 0
            labels = np.where(is_emptied[labels], labels, voted) if is_emptied.any() else voted
        priorities = None
        if constraints:
            class_count = len(constraints.classes)
            priorities = 1.0 * np.bincount(labels, constraints.weights, cluster_count)
            priorities[:class_count] = priorities.max() * np.arange(class_count + 1, 1, -1)
        sizes, ranks = _rank_clusters([_count_labels(cluster_count, labels)], priorities)
        return RowLabels(ranks[labels], sizes, ranks)

    def expand_values(self, node_values: Array) -> Array:
        """Return the value of each row's node."""
        return node_values[self.row_to_node]

    def align_to_labels(
        self, affinity_graph: AffinityGraph, node_labels: IndexArray, labels: IndexArray
    ) -> RowMap:
        """Map each row to a node with its label, which after a vote the nearest may not have."""
        if self.points is None:
            return self
        nodes = affinity_graph.nodes
        return InMemoryRowMap(
            find_nearest_with_label(nodes, node_labels, self.points, self.row_to_node, labels)
        )

    def detect_outliers(self, thresholds: OutlierThresholds) -> BoolArray:
        """Return whether each row exceeds its cluster's threshold."""
        if self.points is None:
            return self.expand_values(thresholds.is_outlier_node)
        return thresholds.classify_points(self.points)


@dataclass(frozen=True)
class ChunkedRowMap:
    """A map with the methods of `InMemoryRowMap`, which searches a row's node on every read."""

    source: ChunkedMatrix | None  # None after pickling
    representatives: Nodes
    find_nodes: Callable[[Matrix], IndexArray] | None = None  # replaces the nearest-node search
    nearest_nodes: IndexArray | None = None  # the result of that search, if the fit has kept it

    def __getstate__(self) -> dict[str, Any]:
        # A Dask graph may contain every input column.
        return vars(self) | {"source": None, "nearest_nodes": None}

    @property
    def matrix(self) -> ChunkedMatrix:
        """The rows, which a pickle omits."""
        if self.source is None:
            raise ValueError(
                "A pickled result omits rows that were read in chunks. Use result.representatives, "
                "or pass the rows to predict or transform."
            )
        return self.source

    @property
    def row_to_node(self) -> IndexArray:
        """Unavailable: the map of chunked rows is never materialized."""
        raise ValueError(
            "The rows were read in chunks, so only their representatives have a graph, degrees, "
            "indicators, typical rows and a linkage. Use result.representatives."
        )

    def label_rows(
        self,
        affinity_graph: AffinityGraph,
        node_labels: IndexArray,
        constraints: RowConstraints | None = None,
    ) -> RowLabels:
        """Label each chunk as `predict` would or, if there is one, through `find_nodes`."""
        cluster_count, matrix = int(node_labels.max()) + 1, self.matrix
        node_labels = node_labels.astype(np.min_scalar_type(cluster_count))
        classifier = NeighborClassifier.from_graph(affinity_graph, node_labels)
        if self.find_nodes is None and classifier.is_boundary.any():
            labels = matrix.cache_values(matrix.map_chunks(classifier.predict_rows, node_labels))
        else:
            labels = matrix.cache_values(self.expand_values(node_labels))
        counts = matrix.map_values(partial(_count_labels, cluster_count), labels)
        sizes, ranks = _rank_clusters(counts)
        return RowLabels(matrix.lookup_values(ranks, labels), sizes, ranks)

    def expand_values(self, node_values: Array) -> Array:
        if self.find_nodes is None and self.nearest_nodes is not None:
            return node_values[self.nearest_nodes]
        find_nodes = self.find_nodes or self.representatives.assign_rows
        with use_threads():
            return self.matrix.map_chunks(
                partial(_lookup_values, find_nodes, node_values), node_values
            )

    def align_to_labels(
        self, affinity_graph: AffinityGraph, node_labels: IndexArray, labels: IndexArray
    ) -> RowMap:
        classifier = NeighborClassifier.from_graph(affinity_graph, node_labels)
        return replace(self, find_nodes=classifier.find_nearest_in_cluster)

    def detect_outliers(self, thresholds: OutlierThresholds) -> BoolArray:
        return self.matrix.map_chunks(thresholds.classify_rows, thresholds.is_outlier_node)


type RowMap = InMemoryRowMap | ChunkedRowMap


def _lookup_values(find_nodes: Callable[[Any], IndexArray], values: Array, rows: Matrix) -> Array:
    return values[find_nodes(rows)]


def _count_labels(cluster_count: int, labels: IndexArray) -> tuple[IndexArray, IndexArray]:
    """Return each cluster's size, and the non-empty clusters in order of first appearance."""
    sizes = np.bincount(labels, minlength=cluster_count)
    order = np.argsort(find_first_rows(labels, cluster_count))
    return sizes, order[sizes[order] > 0]


def _rank_clusters(
    chunk_counts: list[tuple[IndexArray, IndexArray]], priorities: Array | None = None
) -> tuple[IndexArray, IndexArray]:
    """Sort the clusters by descending `priorities` or size; return the sorted sizes and ranks."""
    sizes = np.sum([sizes for sizes, _ in chunk_counts], axis=0)
    appearances = np.concatenate([*(order for _, order in chunk_counts), np.arange(len(sizes))])
    first_appearances = np.unique(appearances, return_index=True)[1]
    order = np.lexsort((first_appearances, -(sizes if priorities is None else priorities)))
    return sizes[order], invert_permutation(order)


def build_row_linkage(row_to_node: IndexArray, hierarchy: Hierarchy) -> FloatArray:
    """Return SciPy's linkage matrix: each node's rows merge at height 0, and then the nodes."""
    linkage = np.zeros((len(row_to_node) - 1, 4))
    linkage_ids = np.full(2 * len(hierarchy.merges) + 1, -1)
    _fill_linkage(row_to_node, hierarchy.merges, hierarchy.heights, linkage_ids, linkage)
    return linkage


@kernel
def _fill_linkage(
    row_to_node: IndexArray, merges: IndexArray, heights: Array, ids: IndexArray, linkage: Array
) -> None:
    """Fill `linkage`; `ids` holds its index of each node and merge, or -1 while that has no row."""
    n, merge_count = len(row_to_node), 0
    for step in range(n + len(merges)):
        if step < n:
            group, height = np.int64(row_to_node[step]), 0.0
            left, right = ids[group], np.int64(step)
        else:
            group, height = np.int64(len(merges) + 1 + step - n), heights[step - n]
            left, right = ids[merges[step - n, 0]], ids[merges[step - n, 1]]
        if left < 0 or right < 0:
            ids[group] = max(left, right)
            continue
        linkage[merge_count, 0], linkage[merge_count, 1] = min(left, right), max(left, right)
        linkage[merge_count, 2] = height
        for child in (left, right):
            linkage[merge_count, 3] += 1.0 if child < n else linkage[child - n, 3]
        ids[group], merge_count = n + merge_count, merge_count + 1
