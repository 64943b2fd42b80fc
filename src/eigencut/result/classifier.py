"""Classification of points and graph nodes by the fitted nodes: labels and embedding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from eigencut.graph.build import AffinityGraph
from eigencut.graph.neighbors.tiles import assign_to_centers
from eigencut.graph.nodes import Nodes
from eigencut.graph.row_mapping import find_first_rows
from eigencut.numerics.dense import normalize_rows
from eigencut.numerics.parallel import map_row_slices
from eigencut.numerics.sparse import (
    build_csr_from_rows,
    build_indicator_matrix,
    compute_degrees,
    get_mean_row_length,
)
from eigencut.numerics.types import (
    Array,
    BoolArray,
    FloatArray,
    Graph,
    IndexArray,
    Matrix,
    SparseMatrix,
)
from eigencut.partition.assignment import compute_majority_vote
from eigencut.partition.local_moves import compute_internal_weights
from eigencut.partition.records import PartitionResult

VOTING_NEIGHBOR_COUNT = 8
TIE_MARGIN = 1e-6
HASH_TOLERANCE = 1e-12  # relative rounding error between equal sums


@dataclass(frozen=True)
class NeighborClassifier:
    """A k-nearest-neighbor classifier over the nodes, with inverse-distance weights."""

    nodes: Nodes
    node_labels: IndexArray
    is_boundary: BoolArray  # has a neighbor in another cluster; elsewhere the nearest node decides

    @classmethod
    def from_graph(cls, affinity_graph: AffinityGraph, labels: IndexArray) -> Self:
        """Find the boundary nodes of `labels`. In a dense graph, every node is one."""
        nodes, graph = affinity_graph.nodes, affinity_graph.graph
        if nodes.variances is not None:  # a vote would overrule a cluster of a few microclusters
            return cls(nodes, labels, np.zeros(len(labels), bool))
        if isinstance(graph, np.ndarray):
            return cls(nodes, labels, np.ones(len(labels), bool))
        return cls(
            nodes, labels, compute_internal_weights(graph, labels) < 0.999 * compute_degrees(graph)
        )

    def predict_rows(self, rows: Matrix) -> IndexArray:
        """Return the labels of encoded `rows`."""
        points = self.nodes.transform_rows(rows)
        return self.predict_points(points, self.nodes.find_nearest_nodes(points).indices[:, 0])

    def predict_points(self, points: Matrix, nearest_nodes: IndexArray) -> IndexArray:
        """Return the labels of `points` in the nodes' feature space."""
        labels = self.node_labels[nearest_nodes]
        boundary_rows = np.flatnonzero(self.is_boundary[nearest_nodes])

        def label_slice(span: slice) -> None:
            neighbors, weights = _find_weighted_neighbors(self.nodes, points[boundary_rows[span]])
            labels[boundary_rows[span]] = compute_majority_vote(
                self.node_labels[neighbors], weights
            )

        if len(boundary_rows):
            map_row_slices(label_slice, len(boundary_rows), 500)
        return labels

    def predict_probabilities(self, rows: Matrix) -> FloatArray:
        """Return each cluster's fraction of the vote for each of the encoded `rows`."""
        points, labels = self.nodes.transform_rows(rows), self.node_labels
        neighbors, weights = _find_weighted_neighbors(self.nodes, points)
        votes = build_csr_from_rows(labels[neighbors], weights, int(labels.max()) + 1).toarray()
        nearest = self.nodes.find_nearest_nodes(points).indices[:, 0]
        return align_probabilities(votes, self.predict_points(points, nearest))

    def find_nearest_in_cluster(self, rows: Matrix) -> IndexArray:
        """Return, for each encoded row, the nearest node of its predicted cluster."""
        points = self.nodes.transform_rows(rows)
        nearest = self.nodes.find_nearest_nodes(points).indices[:, 0]
        labels = self.predict_points(points, nearest)
        return find_nearest_with_label(self.nodes, self.node_labels, points, nearest, labels)


def align_probabilities(probabilities: FloatArray, codes: IndexArray) -> FloatArray:
    """Make `codes` the argmax of `probabilities`, in place, where a tie or a match decided them."""
    rows = np.flatnonzero(probabilities.argmax(axis=1) != codes)
    probabilities[rows, codes[rows]] = probabilities[rows].max(axis=1) + TIE_MARGIN
    probabilities[rows] /= probabilities[rows].sum(axis=1, keepdims=True)
    return probabilities


def find_nearest_with_label(
    nodes: Nodes, node_labels: IndexArray, points: Matrix, nearest: IndexArray, labels: IndexArray
) -> IndexArray:
    """Return each point's nearest node that has its label, given its `nearest` node of any."""
    selected, mismatched = nearest.copy(), np.flatnonzero(node_labels[nearest] != labels)
    if len(mismatched):
        neighbors = nodes.find_nearest_nodes(points[mismatched], VOTING_NEIGHBOR_COUNT).indices
        # This search may break a tie differently from the vote's: fall back to any member.
        fallbacks = find_first_rows(node_labels, len(node_labels))[labels[mismatched]]
        candidates = np.column_stack([neighbors, fallbacks])
        is_match = node_labels[candidates] == labels[mismatched, None]
        selected[mismatched] = candidates[np.arange(len(mismatched)), is_match.argmax(axis=1)]
    return selected


def interpolate_values(nodes: Nodes, values: FloatArray, rows: Matrix) -> FloatArray:
    """Return, for each encoded row, the inverse-distance mean of the nearest nodes' `values`."""
    return (
        build_csr_from_rows(
            *_find_weighted_neighbors(nodes, nodes.transform_rows(rows)), len(values)
        )
        @ values
    )


def _find_weighted_neighbors(nodes: Nodes, points: Matrix) -> tuple[IndexArray, FloatArray]:
    indices, distances = nodes.find_nearest_nodes(points, VOTING_NEIGHBOR_COUNT)
    distances = np.clip(distances, 1e-100, 1e100)
    weights = distances[:, :1] / distances
    return indices, weights / weights.sum(axis=1, keepdims=True)


def embed_new_nodes(edges: Matrix, partition: PartitionResult) -> FloatArray:
    """Return the Nyström extension of the embedding; `edges` has shape (new, fitted nodes)."""
    assert partition.eigenpairs is not None
    laplacian, vectors = partition.laplacian, partition.compute_eigenvectors()
    values = partition.eigenpairs.spectrum.values[: vectors.shape[1]]
    degree = np.asarray(edges.sum(axis=1))[:, None]
    if laplacian == "symmetric":
        vectors = vectors / np.sqrt(partition.eigenpairs.mass_diagonal)[:, None]
    divisor = degree - values if laplacian == "unnormalized" else degree * (1 - values)
    embedding = (edges @ vectors) / np.where(abs(divisor) > 1e-9 * degree, divisor, np.inf)
    return normalize_rows(embedding) if laplacian == "symmetric" else embedding


def label_by_centers(embedding: FloatArray, centers: FloatArray) -> IndexArray:
    """Return the index of the nearest of `centers` for each row of `embedding`."""
    scale = np.maximum(abs(centers).max(), 1e-300)
    return assign_to_centers(embedding / scale, centers / scale)[0]


def compute_center_memberships(embedding: FloatArray, centers: FloatArray) -> FloatArray:
    """Return the memberships of fuzzy c-means: the inverse squared distances to `centers`."""
    from scipy.spatial.distance import cdist

    scale = np.maximum(abs(centers).max(), 1e-300)
    weights = 1 / cdist(embedding / scale, centers / scale, "sqeuclidean").clip(1e-100)
    return weights / weights.sum(axis=1, keepdims=True)


def label_by_modularity(edges: Matrix, graph: Graph, labels: IndexArray) -> IndexArray:
    """Return each new node's adjacent cluster with the highest modularity gain, or else 0."""
    return _map_modularity_gains(
        lambda gains: gains.argmax(axis=1).astype(np.int32), edges, graph, labels
    )


def compute_modularity_memberships(edges: Matrix, graph: Graph, labels: IndexArray) -> FloatArray:
    """Return the adjacent clusters' modularity gains, shifted to sum to 1; uniform without any."""

    def normalize_gains(gains: FloatArray) -> FloatArray:
        is_adjacent = np.isfinite(gains)
        counts = is_adjacent.sum(axis=1, keepdims=True)
        shifts = (1 - gains.sum(axis=1, keepdims=True, where=is_adjacent)) / counts.clip(1)
        weights = (gains + shifts).clip(0) + (counts == 0)
        return weights / weights.sum(axis=1, keepdims=True)

    return _map_modularity_gains(normalize_gains, edges, graph, labels)


def _map_modularity_gains(
    function: Callable[[FloatArray], Array], edges: Matrix, graph: Graph, labels: IndexArray
) -> Array:
    """Apply `function` to the gains per unit of degree, which are -inf without an edge."""
    cluster_count = int(labels.max()) + 1
    indicators = build_indicator_matrix(labels, cluster_count)
    volumes = np.bincount(labels, compute_degrees(graph), cluster_count)
    volume_fractions = volumes / max(volumes.sum(), 1e-300)

    def map_slice(rows: slice) -> Array:
        weights = sparse.csr_array(edges[rows] @ indicators).toarray()
        gains = weights / weights.sum(axis=1, keepdims=True).clip(1e-300) - volume_fractions
        return function(np.where(weights > 0, gains, -np.inf))

    row_cost = cluster_count + get_mean_row_length(edges)
    return np.concatenate(map_row_slices(map_slice, edges.shape[0], row_cost))


def sum_layers(layers: Sequence[SparseMatrix]) -> SparseMatrix:
    """Add one or two `layers`; an irrational weight keeps the second distinguishable."""
    return layers[0] + 2**0.5 * layers[1] if layers[1:] else layers[0]


def find_identical_nodes(edges: Matrix, graph: Graph) -> IndexArray:
    """Return the node of `graph` with the same edges as each row of `edges`, or -1.

    Rows are hashed by their product with a random vector. A row of the fitted matrix may also
    hold the self-loop that the fit ignored; in a dense kernel that is its largest entry.
    """
    probe = 1 + np.random.default_rng(0).random(graph.shape[:1])
    node_hashes, hashes = np.asarray(graph @ probe), np.asarray(edges @ probe)
    order = np.argsort(node_hashes)
    positions = np.searchsorted(node_hashes[order], hashes * (1 - HASH_TOLERANCE))
    matches = order[positions.clip(max=len(order) - 1)]
    matches[abs(node_hashes[matches] - hashes) >= HASH_TOLERANCE * hashes] = -1
    rows: IndexArray
    loops: IndexArray
    if isinstance(edges, np.ndarray):
        rows, loops, weights = np.arange(len(edges)), edges.argmax(axis=1), edges.max(axis=1)
    else:
        (rows, loops), weights = edges.tocoo().coords, edges.data
    errors = abs(node_hashes[loops] + weights * probe[loops] - hashes[rows])
    is_match = errors < HASH_TOLERANCE * hashes[rows]
    matches[rows[is_match]] = loops[is_match]
    return matches
