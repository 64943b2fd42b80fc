"""The graph that the default method partitions, with the measurements that select a strategy."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from eigencut.config.resolved import Geometry, ResolvedConfig
from eigencut.config.tuning import TUNING
from eigencut.graph.build import AffinityGraph, supports_centroids
from eigencut.graph.components import compute_elongation, is_small_world
from eigencut.graph.microclusters import weaken_gap_edges
from eigencut.graph.nodes import NodeKind, Nodes
from eigencut.graph.self_tuning import build_multiscale_graph
from eigencut.graph.sparsification import sparsify_graph
from eigencut.graph.two_layer import compute_signed_logs, sample_magnitudes
from eigencut.numerics.dense import compute_truncated_svd, multiply_matrices, normalize_rows
from eigencut.numerics.parallel import run_parallel
from eigencut.numerics.sparse import scale_weights, with_weights
from eigencut.numerics.types import FloatArray, SparseGraph
from eigencut.partition.louvain import QuotientGraph

STRONG_EDGE_FRACTION = 0.2  # of the median row maximum
GAP_EDGE_FRACTION = 0.05  # of its weight; an edge that keeps less lies across a gap
MAX_PRINCIPAL_AXES, PCA_SAMPLE_SIZE = 128, 3000
MULTISCALE_EDGE_BUDGET, MAX_MULTISCALE_NODES = 600_000, 6000  # that search compares all pairs


@dataclass(frozen=True)
class GraphProfile:
    """A sparse graph and its geometry, with the views of it that several stages share."""

    affinity_graph: AffinityGraph
    config: ResolvedConfig
    quotient: QuotientGraph  # with a supernode per node
    geometry: Geometry
    compactness: float  # from 0 for a manifold to 1 for a high-dimensional neighbor graph
    dimension: float  # intrinsic

    @property
    def nodes(self) -> Nodes:
        """The nodes, with their weights and any coordinates."""
        return self.affinity_graph.nodes

    @property
    def degree_offset(self) -> float:
        """What the Laplacian adds to each degree, so that dangling trees take no eigenvector."""
        is_network = self.geometry == "network"
        return is_network * TUNING.degree_regularization * float(self.quotient.volumes.mean())

    @cached_property
    def supernodes(self) -> QuotientGraph:
        """Small, tight communities, from one level of Louvain's method."""
        return self.quotient.run_louvain(
            float(self.node_sizes.sum()) / TUNING.supernode_size, max_levels=1
        )

    @cached_property
    def node_sizes(self) -> FloatArray:
        """The number of independent observations behind each node: 1, or a microcluster's rows."""
        return self.nodes.node_weights if self.has_microclusters else np.ones(len(self.quotient))

    @property
    def has_microclusters(self) -> bool:
        """Whether the nodes are means of noisy rows, of which a cluster may have only a few."""
        return self.nodes.variances is not None and self.geometry == "high"

    @property
    def has_many_neighbors(self) -> bool:
        """Whether each node has more neighbors than the default graph reaches, as for texts."""
        return (self.affinity_graph.n_neighbors or 0) > TUNING.extended_neighbor_count

    def expose_gaps(self) -> GraphProfile:
        """Return the profile with weak edges across the gaps between any microclusters."""
        if not self.has_microclusters:
            return self
        quotient = QuotientGraph.from_graph(weaken_gap_edges(self.quotient.graph, self.nodes))
        loops = self.node_sizes * (
            TUNING.self_loop_weight * quotient.volumes.sum() / self.node_sizes.sum()
        )
        return replace(self, quotient=replace(quotient, volumes=quotient.volumes + loops))

    @cached_property
    def points(self) -> FloatArray | None:
        """The centered points, on at most MAX_PRINCIPAL_AXES; None if centroids are undefined."""
        if not supports_centroids(self.affinity_graph, self.config):
            return None
        points = (self.nodes.points - self.nodes.points.mean(axis=0)).astype(np.float32, copy=False)
        if points.shape[1] <= MAX_PRINCIPAL_AXES:
            return points
        sample = points[:: len(points) // PCA_SAMPLE_SIZE + 1]
        axes = compute_truncated_svd(sample, min(MAX_PRINCIPAL_AXES, len(sample)), 2, 0)[0]
        return multiply_matrices(points, axes)

    @property
    def multiscale_neighbor_count(self) -> int:
        """The neighbor count of the `multiscale_graphs`; 0 where they are unaffordable or moot."""
        node_count = len(self.quotient)
        limits = MULTISCALE_EDGE_BUDGET / node_count, TUNING.multiscale_max_fraction * node_count
        count = int(min(TUNING.multiscale_neighbor_count, *limits))
        is_affordable = self.geometry == "high" and node_count <= MAX_MULTISCALE_NODES
        is_wider = count > (self.affinity_graph.n_neighbors or 0)
        return count * (
            is_affordable and is_wider and supports_centroids(self.affinity_graph, self.config)
        )

    @cached_property
    def multiscale_graphs(self) -> list[QuotientGraph]:
        """Graphs of many neighbors, by Euclidean and by cosine distance."""
        if not (count := self.multiscale_neighbor_count):
            return []
        assert self.points is not None

        def build_graph(points: FloatArray) -> QuotientGraph:
            graph = build_multiscale_graph(points, count)
            return QuotientGraph.from_graph(_scale_nodes(graph, np.sqrt(self.nodes.node_weights)))

        views = self.points, normalize_rows(self.points)
        return run_parallel([partial(build_graph, view) for view in views])


def profile_graph(affinity_graph: AffinityGraph, config: ResolvedConfig) -> GraphProfile:
    """Sparsify `affinity_graph`, and classify it by the lengths of its paths."""
    graph, is_surface = sparsify_graph(affinity_graph.graph, config)
    geometry, dimension = affinity_graph.geometry, affinity_graph.intrinsic_dimension
    compactness = 0.0
    if affinity_graph.nodes.kind is NodeKind.GRAPH:
        if not is_surface and is_small_world(_keep_strong_edges(graph)):
            geometry, graph = "network", _log_transform_weights(graph)
        if config.row_weights is not None and not config.has_size_bounds:
            graph = _scale_nodes(graph, affinity_graph.nodes.node_weights)  # as if repeated
    elif geometry == "high":
        # Slight noise in many columns raises the local dimension of a curve, but not its length.
        elongation = compute_elongation(graph)
        if elongation > TUNING.elongation_range[0] and affinity_graph.nodes.variances is not None:
            # Paths across gaps show a chain of clusters, and no manifold.
            weakened = weaken_gap_edges(graph, affinity_graph.nodes)
            elongation = min(elongation, compute_elongation(weakened > GAP_EDGE_FRACTION * graph))
        compactness = float(np.interp(elongation, TUNING.elongation_range, [1, 0]))
        if not compactness:
            geometry, dimension = "low", max(2 * TUNING.elongation_range[1] / elongation, 1)
    quotient = QuotientGraph.from_graph(graph)
    return GraphProfile(affinity_graph, config, quotient, geometry, compactness, dimension)


def _scale_nodes(graph: SparseGraph, factors: FloatArray) -> SparseGraph:
    return with_weights(graph, scale_weights(graph, factors, factors))


def _keep_strong_edges(graph: SparseGraph) -> SparseGraph:
    """Drop weak edges, since the tails of a kernel would make any geometry a small world."""
    row_maxima = graph[:: graph.shape[0] // 1000 + 1].max(axis=1).toarray()
    threshold = STRONG_EDGE_FRACTION * float(np.median(row_maxima))
    return graph if graph.data.min(initial=np.inf) >= threshold else graph >= threshold


def _log_transform_weights(graph: SparseGraph) -> SparseGraph:
    """Replace unequal weights w with log(1 + w / median), so that heavy edges do not dominate."""
    if graph.data.min(initial=np.inf) >= graph.data.max(initial=0):
        return graph
    median = float(np.median(sample_magnitudes(graph.data)))
    return with_weights(graph, compute_signed_logs(graph.data, median))
