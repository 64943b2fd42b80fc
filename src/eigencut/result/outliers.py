"""Outliers among the fitted rows: isolated points, and nodes outside their cluster's component."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from eigencut.graph.components import find_components
from eigencut.graph.nodes import Nodes
from eigencut.numerics.types import BoolArray, FloatArray, Graph, IndexArray, Matrix

OUTLIER_NEIGHBOR_RANK = 5  # the k of the k-distance; up to k outliers may lie together
TUKEY_FACTOR = 3.0  # interquartile ranges above the upper quartile: Tukey's outer fence
MIN_OUTLIER_RATIO = 1.5  # to the upper quartile; on a lattice most k-distances are equal
DUPLICATE_DISTANCE_RATIO = 0.05  # to its k-distance, below which a point duplicates a node


@dataclass(frozen=True)
class OutlierThresholds:
    """Per-cluster Tukey thresholds on the log distance to the k-th nearest node."""

    nodes: Nodes
    thresholds: FloatArray  # of each node's cluster
    is_outlier_node: BoolArray

    @classmethod
    def from_labels(cls, nodes: Nodes, labels: IndexArray) -> Self:
        """Compute the thresholds from the quartiles of each cluster's log k-distances."""
        nearest, k_distances, is_duplicated = _compute_k_distances(nodes, nodes.points)
        if nodes.variances is not None:  # rows lie farther from the means than these do themselves
            k_distances = np.log(np.exp(2 * k_distances) + nodes.variances[:, 0]) / 2
        # Representatives oversample sparse regions; equal rows carry no more information than one.
        weights = nodes.node_weights if nodes.is_sampled else np.ones(len(labels))
        order, totals = np.lexsort((k_distances, labels)), np.bincount(labels, weights)
        ranks = np.cumsum(totals) - np.outer([0.75, 0.25], totals)
        positions = np.searchsorted(np.cumsum(weights[order]), ranks).clip(max=len(order) - 1)
        lower, upper = k_distances[order[positions]]
        margins = np.maximum(TUKEY_FACTOR * (upper - lower), np.log(MIN_OUTLIER_RATIO))
        thresholds = (upper + margins)[labels]
        return cls(nodes, thresholds, (k_distances > thresholds[nearest]) & ~is_duplicated)

    def classify_points(self, points: Matrix) -> BoolArray:
        """Return whether each of `points`, in the nodes' feature space, is an outlier."""
        nearest, k_distances, is_duplicated = _compute_k_distances(self.nodes, points)
        return (k_distances > self.thresholds[nearest]) & ~is_duplicated

    def classify_rows(self, rows: Matrix) -> BoolArray:
        """Return whether each encoded row is an outlier."""
        return self.classify_points(self.nodes.transform_rows(rows))


def _compute_k_distances(nodes: Nodes, points: Matrix) -> tuple[IndexArray, FloatArray, BoolArray]:
    """Return each point's nearest node and log k-distance, and whether over k rows equal it."""
    indices, distances = nodes.find_nearest_nodes(
        points, OUTLIER_NEIGHBOR_RANK + 1
    )  # a row finds itself too
    nearest, k_distances = indices[:, 0], distances[:, -1].astype(float)
    is_at_node = distances[:, 0] <= DUPLICATE_DISTANCE_RATIO * k_distances
    is_duplicated = is_at_node & (nodes.node_weights[nearest] > OUTLIER_NEIGHBOR_RANK)
    return nearest, np.log(np.clip(k_distances, 1e-300, 1e300)), is_duplicated


def find_disconnected_nodes(graph: Graph, weights: FloatArray, labels: IndexArray) -> BoolArray:
    """Return whether each node lies outside the component with most of its cluster's `weights`."""
    component_labels = find_components(graph, weights)[0]
    main_components = sparse.csr_array((weights, (labels, component_labels))).argmax(axis=1)
    return component_labels != main_components[labels]
