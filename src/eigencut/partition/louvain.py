"""Louvain's method on quotient graphs, and random-walk propagation of cluster scores."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from eigencut.config.tuning import TUNING
from eigencut.eigensolver.operators import LANE_COUNT, ScaledWeights
from eigencut.graph.coarsening import contract_graph
from eigencut.graph.neighbors.search import build_index, find_neighbors_excluding_self
from eigencut.graph.nodes import Nodes
from eigencut.graph.sparsification import drop_negligible_edges
from eigencut.numerics.sparse import (
    add_transpose,
    compute_degrees,
    with_weights,
)
from eigencut.numerics.types import FloatArray, Graph, IndexArray, SparseGraph
from eigencut.partition.assignment import compute_centroids, relabel_consecutive
from eigencut.partition.dendrogram import Dendrogram
from eigencut.partition.local_moves import compute_internal_weights, run_local_moves

LARGE_GRAPH_EDGE_COUNT = 400_000  # stored edges above which cheaper algorithms run
EDGES_PER_RESOLUTION = 1_200_000
WEAK_EDGE_FRACTION, WEAK_EDGE_FACTOR = 0.002, 0.001  # of the smaller end's volume; of the weight
CENTROID_NEIGHBOR_COUNT = 30
CENTROID_EDGE_WEIGHT = 1e-3  # of the mean cluster volume, at the median nearest-centroid distance
DISTANCE_EXPONENT = 4


@dataclass(frozen=True)
class RandomWalk:
    """The transition matrix P = D⁻¹W, applied to float32 scores with a column for each cluster."""

    transitions: ScaledWeights
    degrees: FloatArray

    @classmethod
    def from_graph(cls, graph: SparseGraph) -> Self:
        """Scale the rows of `graph` into transition probabilities."""
        row_sums = compute_degrees(graph)
        row_sums = np.maximum(row_sums, 1e-12 * row_sums.mean() + 1e-300)
        transitions = ScaledWeights.from_graph(
            graph, 1 / row_sums, np.ones(len(row_sums)), np.float32
        )
        return cls(transitions, row_sums)

    def allocate_scores(self, cluster_count: int) -> FloatArray:
        """Return zeros, with `cluster_count` columns padded to a multiple of the SIMD width."""
        return np.zeros(
            (len(self.degrees), -(-cluster_count // LANE_COUNT) * LANE_COUNT), np.float32
        )

    def propagate_scores(
        self, scores: FloatArray, weight: float, out: FloatArray, decay: float = 1.0
    ) -> FloatArray:
        """Set `out` to `decay * out + weight * P @ scores`, and return it."""
        zeros, factors = np.zeros(len(scores), np.float32), np.full(len(scores), decay, np.float32)
        return self.transitions.multiply_add(scores, zeros, weight, out, factors, out)


@dataclass(frozen=True)
class QuotientGraph:
    """A graph whose supernodes are groups of the original nodes. It stores no self-loops."""

    node_to_group: IndexArray
    graph: SparseGraph
    volumes: FloatArray

    @classmethod
    def from_graph(cls, graph: Graph) -> Self:
        """Make a supernode of each node. A dense `graph` loses its negligible edges."""
        graph = drop_negligible_edges(graph) if isinstance(graph, np.ndarray) else graph
        return cls(np.arange(graph.shape[0], dtype=np.int32), graph, compute_degrees(graph))

    def __len__(self) -> int:
        return len(self.volumes)

    @property
    def coverage(self) -> float:
        """The fraction of the edge weight that lies within supernodes."""
        return float(1 - self.graph.data.sum() / (self.volumes.sum() or 1))

    @property
    def null_coverage(self) -> float:
        """The expected coverage under the configuration model."""
        return float(((self.volumes / (self.volumes.sum() or 1)) ** 2).sum())

    @property
    def modularity(self) -> float:
        """The modularity of the supernodes, at resolution 1."""
        return self.coverage - self.null_coverage

    @property
    def fitted_resolution(self) -> float:
        """The resolution at which modularity is the likelihood of these groups (Newman, 2016)."""
        observed, expected = np.clip([self.coverage, self.null_coverage], 1e-9, 1 - 1e-9)
        within, between = observed / expected, (1 - observed) / (1 - expected)
        return float((within - between) / np.log(within / between)) if within > between else 1.0

    @property
    def fine_resolution(self) -> float:
        """A resolution that grows with the edge count, so that one edge merges no communities."""
        return max(TUNING.network_resolution_range[1], self.graph.nnz / EDGES_PER_RESOLUTION)

    def compute_modularity(self, labels: IndexArray) -> float:
        """Return the modularity of `labels` on singleton supernodes, without a contraction."""
        total = self.volumes.sum() or 1
        fractions = np.bincount(labels, self.volumes) / total
        return float(
            compute_internal_weights(self.graph, labels).sum() / total - fractions @ fractions
        )

    def contract_groups(self, groups: IndexArray) -> Self:
        """Contract the supernodes that have the same value in `groups`."""
        groups = relabel_consecutive(groups)
        graph = cast(SparseGraph, contract_graph(self.graph, groups, int(groups.max()) + 1))
        return type(self)(groups[self.node_to_group], graph, np.bincount(groups, self.volumes))

    def downweight_weak_edges(self) -> Self:
        """Scale the edges that are weak relative to the volumes of both ends by WEAK_EDGE_FACTOR.

        Otherwise a few random edges merge two small communities before a large one is complete.
        """
        graph, limits = self.graph, WEAK_EDGE_FRACTION * self.volumes
        thresholds = np.minimum(np.repeat(limits, np.diff(graph.indptr)), limits[graph.indices])
        weights = graph.data * np.where(graph.data > thresholds, 1, WEAK_EDGE_FACTOR)
        return replace(self, graph=with_weights(graph, weights))

    def refine_labels(
        self, labels: IndexArray, resolution: float = 0.0, *, allow_empty: bool = False
    ) -> IndexArray:
        """Run local moves. Unless `allow_empty`, return `labels` if a cluster becomes empty."""
        refined = run_local_moves(self.graph, self.volumes, labels, resolution)
        if allow_empty:
            return relabel_consecutive(refined)
        return refined if np.bincount(refined, minlength=labels.max() + 1).all() else labels

    def find_communities(self, resolution: float) -> IndexArray:
        """Return Louvain communities of singleton supernodes, after a last pass of local moves."""
        labels = self.run_louvain(resolution).node_to_group
        return self.refine_labels(labels, resolution, allow_empty=True)

    def agglomerate_nodes(self, cluster_count: int, balanced: bool) -> IndexArray:
        """Label the original nodes by cutting the supernodes' dendrogram into `cluster_count`."""
        dendrogram = Dendrogram.from_graph(self.graph, self.volumes, balanced)
        min_volume = TUNING.min_cluster_fraction * float(self.volumes.sum()) / cluster_count
        return dendrogram.cut_at_count(cluster_count, min_volume)[self.node_to_group]

    def run_louvain(self, resolution: float, *, max_levels: int = 30, min_count: int = 1) -> Self:
        """Return the quotient graph of at least `min_count` Louvain communities at `resolution`."""
        quotient = self
        for _ in range(max_levels):
            singletons = np.arange(len(quotient))
            labels = run_local_moves(quotient.graph, quotient.volumes, singletons, resolution)
            if not min_count <= np.count_nonzero(np.bincount(labels)) < len(quotient):
                break
            quotient = quotient.contract_groups(labels)
        return quotient


def build_cluster_graph(quotient: QuotientGraph, nodes: Nodes, labels: IndexArray) -> QuotientGraph:
    """Contract `quotient` by `labels`, and add weak edges between nearby centroids of points.

    A balanced `Dendrogram` then merges clusters that share no edge in the order of their distance.
    """
    clusters, points = quotient.contract_groups(labels), nodes.points
    volumes = np.maximum(clusters.volumes, 1e-3 * quotient.volumes.mean() + 1e-300)
    if not isinstance(points, np.ndarray) or len(clusters) < 3:
        return replace(clusters, volumes=volumes)
    centroids = compute_centroids(points.astype(float), labels, len(clusters))
    index, order = build_index(centroids, "euclidean", True, 0)
    neighbor_count = min(CENTROID_NEIGHBOR_COUNT, len(clusters) - 1)
    neighbors, distances = find_neighbors_excluding_self(
        index, getattr(index, "points", None), neighbor_count
    )
    ratios, inverse = volumes[order] / volumes.mean(), np.argsort(order)
    weights = CENTROID_EDGE_WEIGHT * volumes.mean() * ratios[:, None] * ratios[neighbors]
    weights *= (0.1 + distances / (np.median(distances[:, 0]) + 1e-300)) ** -DISTANCE_EXPONENT
    centroid_edges = add_transpose(order[neighbors[inverse]].astype(np.int32), weights[inverse])
    return QuotientGraph(clusters.node_to_group, clusters.graph + centroid_edges, volumes)
