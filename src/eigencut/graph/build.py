"""Graph construction in two stages: nodes with their neighbors, then edge weights."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np
from scipy import sparse

from eigencut.config.options import TWO_LAYER_AFFINITIES
from eigencut.config.resolved import EUCLIDEAN_METRICS, Geometry, ResolvedConfig
from eigencut.errors import Message, format_option
from eigencut.graph import affinity
from eigencut.graph.backend import select_backend
from eigencut.graph.connectivity import weight_connectivity
from eigencut.graph.neighbors.brute_force import PrecomputedIndex
from eigencut.graph.neighbors.ivf import compute_pair_distances
from eigencut.graph.neighbors.top_k import Neighbors
from eigencut.graph.nodes import (
    MIN_NODE_WEIGHT,
    NeighborSearchResult,
    NodeKind,
    Nodes,
    create_row_nodes,
    find_node_neighbors,
)
from eigencut.graph.representatives import find_default_nodes
from eigencut.graph.self_tuning import build_self_tuning_graph, get_search_count
from eigencut.graph.two_layer import TwoLayerGraph
from eigencut.numerics.dense import invert_permutation
from eigencut.numerics.device import to_host
from eigencut.numerics.types import FloatArray, Graph, Matrix

MIN_QUANTIZATION_STEPS = 8  # with fewer equal spacings, the values may be the clusters themselves
QUANTIZATION_SAMPLE_SIZE = 1000


class EdgeKind(Enum):
    """What an edge carries besides a non-negative weight."""

    UNDIRECTED = auto()
    SIGNED = auto()
    DIRECTED = auto()


@dataclass(frozen=True)
class AffinityGraph:
    """A weighted graph, its nodes, and the parameters that were inferred while building it."""

    nodes: Nodes
    graph: Graph
    n_neighbors: int | None = None
    geometry: Geometry = "low"
    intrinsic_dimension: float = 2.0  # 2 unless it was estimated
    two_layer_graph: TwoLayerGraph | None = None  # the signs or directions, which `graph` omits

    @property
    def edge_kind(self) -> EdgeKind:
        """Whether the graph is undirected, signed or directed."""
        if self.two_layer_graph is None:
            return EdgeKind.UNDIRECTED
        return EdgeKind.DIRECTED if self.two_layer_graph.is_directed else EdgeKind.SIGNED


def supports_centroids(affinity_graph: AffinityGraph, config: ResolvedConfig) -> bool:
    """Return whether the nodes are dense Euclidean points, so that centroids are meaningful."""
    return (
        isinstance(affinity_graph.nodes.points, np.ndarray) and config.metric in EUCLIDEAN_METRICS
    )


def find_nodes(matrix: Any, config: ResolvedConfig) -> NeighborSearchResult:
    """Return the nodes for the rows of `matrix`, with their neighbors if the graph needs them."""
    if (weights := config.row_weights) is not None:
        has_all_rows = len(weights) == matrix.shape[0]  # points of weight zero may be removed
        weights = (weights if has_all_rows else weights[weights > 0]).clip(MIN_NODE_WEIGHT)
    if config.affinity in ("precomputed", *TWO_LAYER_AFFINITIES) or config.connectivity is not None:
        return create_row_nodes(matrix, config, weights)
    _validate_graph_options(matrix.shape[0], config)
    if config.affinity == "auto":
        count = get_search_count(config, matrix.shape[1])
        has_sparse_distances = config.metric == "precomputed" and sparse.issparse(matrix)
        if not (config.is_standard_spectral or has_sparse_distances):
            return find_default_nodes(matrix, config, count, weights)
        search = create_row_nodes(matrix, config, weights)
        return replace(search, neighbors=find_node_neighbors(search.nodes.index, count, matrix))
    search = create_row_nodes(matrix, config)
    if config.n_neighbors is None:
        return search
    neighbors = _find_standard_neighbors(matrix, search.nodes, config, config.n_neighbors)
    return replace(search, neighbors=neighbors)


def build_affinity_graph(
    matrix: Any, search: NeighborSearchResult, config: ResolvedConfig
) -> AffinityGraph:
    """Return the graph that `config.affinity` specifies over the result of `find_nodes`."""
    nodes, neighbors, kind = search.nodes, search.neighbors, config.affinity
    if kind in TWO_LAYER_AFFINITIES and (
        two_layer := TwoLayerGraph.from_matrix(matrix, kind == "directed")
    ):
        return AffinityGraph(nodes, two_layer.undirected_graph, two_layer_graph=two_layer)
    if nodes.kind is NodeKind.GRAPH:
        return AffinityGraph(nodes, matrix)
    if config.connectivity is not None:
        assert search.row_to_node is not None
        graph = weight_connectivity(config.connectivity, nodes, search.row_to_node)
        return AffinityGraph(nodes, graph)
    if neighbors is None:
        assert search.row_to_node is not None
        ordered = (
            matrix[np.argsort(search.row_to_node)] if nodes.kind is NodeKind.POINTS else matrix
        )
        if kind == "epsilon":
            return AffinityGraph(nodes, affinity.build_epsilon_graph(to_host(ordered), config))
        return AffinityGraph(
            nodes, select_backend(config.device).build_dense_graph(ordered, config)
        )
    if kind == "auto":
        neighbors = (
            neighbors
            if config.is_standard_spectral
            else _search_with_jitter(nodes, neighbors, config)
        )
        return AffinityGraph(nodes, *build_self_tuning_graph(nodes, neighbors, config))
    if kind.endswith("nearest_neighbors"):
        return AffinityGraph(
            nodes, affinity.build_connectivity_graph(neighbors), config.n_neighbors
        )
    graph = affinity.build_gaussian_graph(neighbors, config.gamma, kind == "mutual_neighbors")
    return AffinityGraph(nodes, graph, config.n_neighbors)


def _find_standard_neighbors(
    matrix: Matrix, nodes: Nodes, config: ResolvedConfig, count: int
) -> Neighbors:
    """Return the neighbors for an explicit `config.affinity`, with distances in input units."""
    if config.affinity == "precomputed_nearest_neighbors":  # a stored diagonal counts as a neighbor
        indices, distances = PrecomputedIndex().find_neighbors(matrix, count)
        is_self = indices == np.arange(len(indices))[:, None]
        return Neighbors(indices, np.where(is_self, np.inf, distances))
    if config.affinity == "nearest_neighbors":  # a point counts as its own neighbor
        return find_node_neighbors(nodes.index, count - 1, matrix)
    indices, distances = find_node_neighbors(nodes.index, count, matrix)
    if config.metric in EUCLIDEAN_METRICS and isinstance(nodes.points, np.ndarray):
        distances = compute_pair_distances(nodes.points, nodes.points, indices)
    return Neighbors(
        indices,
        nodes.feature_transform.restore_distances(distances)
        if nodes.feature_transform
        else distances,
    )


def _search_with_jitter(nodes: Nodes, neighbors: Neighbors, config: ResolvedConfig) -> Neighbors:
    """Repeat the search with uniform jitter on quantized columns, if there are coarse ones.

    Otherwise all neighbors of a point share its value in such a column, and the graph disconnects.
    """
    points = nodes.points
    if not isinstance(points, np.ndarray) or neighbors.indices.size == 0:
        return neighbors
    sample = slice(None, None, len(points) // QUANTIZATION_SAMPLE_SIZE + 1)
    is_tied = (points[sample] == points[neighbors.indices[sample, -1]]).mean(axis=0) > 0.5
    steps = np.zeros(points.shape[1])
    steps[is_tied] = [_find_quantization_step(column) for column in points[sample][:, is_tied].T]
    if steps.max() <= np.median(neighbors.distances[sample, -1]) / 2:
        return neighbors
    jitter = steps * np.random.default_rng(config.seed).uniform(-0.5, 0.5, points.shape)
    jittered = (points + jitter).astype(points.dtype)
    index, order = select_backend(config.device).build_index(jittered, config)
    indices, distances = find_node_neighbors(index, neighbors.indices.shape[1])
    positions = invert_permutation(order)
    return Neighbors(order[indices[positions]].astype(np.int32), distances[positions])


def _find_quantization_step(values: FloatArray) -> float:
    """Return the spacing of the distinct `values` if it is regular, and otherwise 0."""
    spacings = np.diff(np.unique(values))
    step = float(np.median(spacings)) if len(spacings) else 0.0
    return step if np.isclose(spacings, step, 1e-3, 0).sum() >= MIN_QUANTIZATION_STEPS else 0.0


def _validate_graph_options(row_count: int, config: ResolvedConfig) -> None:
    if config.metric == "pyfunc":
        option = format_option("metric", "pyfunc")
        raise ValueError(Message(t"{option} is not a distance. Pass a function of two rows."))
    if config.n_neighbors is not None:
        edge_count = (config.n_representatives or row_count) * config.n_neighbors
        affinity.validate_edge_count(edge_count, "n_neighbors", config.n_neighbors)
    elif config.affinity not in ("auto", "epsilon"):
        affinity.validate_dense_graph_size(row_count)
