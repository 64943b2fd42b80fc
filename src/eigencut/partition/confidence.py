"""Per-node confidence in a partition, and the active-learning ranking that is based on it."""

import numpy as np
from scipy import sparse

from eigencut.graph.build import AffinityGraph
from eigencut.graph.neighbors.tiles import find_nearest_points
from eigencut.numerics.dense import (
    compute_squared_norms,
    intersect_partitions,
    rank_within_groups,
    select_top_k,
)
from eigencut.numerics.sparse import build_indicator_matrix, compute_degrees
from eigencut.numerics.types import BoolArray, FloatArray, Graph, IndexArray
from eigencut.partition.consensus import partition_by_dendrogram
from eigencut.partition.local_moves import compute_internal_weights
from eigencut.partition.louvain import QuotientGraph

WALK_LENGTH = 16  # in low dimensions, shorter random walks affect only a thin boundary
PRIOR_ESCAPE = 1e-4  # fraction assumed to leave from every node, so that the degree breaks ties
CENTRALITY_STEPS = 4  # of a random walk within a region
BASE_UNCERTAINTY = 0.3  # of a node with confidence 1


def compute_graph_confidence(graph: Graph, labels: IndexArray) -> FloatArray:
    """Return the fraction of the edge weight around each node that stays within its cluster.

    Few edges are weaker evidence, so the odds are scaled by the root of the node's relative degree.
    """
    if not labels.any():
        return np.ones(len(labels))
    volumes = np.maximum(compute_degrees(graph), 1e-300)
    retention = _compute_retention(graph, labels, volumes, WALK_LENGTH).clip(0, 1)
    mean_volumes = np.bincount(labels, volumes) / np.bincount(labels)
    evidence = retention * np.sqrt(volumes / mean_volumes[labels])
    return evidence / (evidence + (1 - retention) + PRIOR_ESCAPE)


def compute_embedding_confidence(
    graph: Graph, labels: IndexArray, embedding: FloatArray, centers: FloatArray
) -> FloatArray:
    """Return each node's retention times b / (a + b), where a is the distance in `embedding` to
    its own center and b that to the nearest other center."""
    if len(centers) == 1:
        return np.ones(len(labels))
    retention = _compute_retention(graph, labels, np.maximum(compute_degrees(graph), 1e-300), 2)
    scale = max(float(abs(embedding).max()), 1e-300)
    indices, distances = find_nearest_points(embedding / scale, centers / scale, 2)
    to_other = np.where(indices[:, 0] == labels, distances[:, 1], distances[:, 0])
    to_own = np.sqrt(compute_squared_norms(embedding - centers[labels])) / scale
    return np.clip(retention * to_other / np.maximum(to_own + to_other, 1e-300), 0, 1)


def _compute_retention(
    graph: Graph, labels: IndexArray, volumes: FloatArray, walk_length: int
) -> FloatArray:
    """Average each node's internal weight fraction with that after 2, 4, ... random-walk steps."""
    if isinstance(graph, np.ndarray):
        cluster_weights = build_indicator_matrix(labels, labels.max() + 1).T @ graph
        fractions = cluster_weights[labels, np.arange(len(labels))] / volumes
    else:
        fractions = compute_internal_weights(graph, labels) / volumes
    diffused, total = fractions, np.zeros(len(labels))
    for _ in range(walk_length // 2):
        diffused = graph @ (graph @ diffused / volumes) / volumes
        total += diffused
    return (fractions + total / (walk_length // 2)) / 2


def rank_query_nodes(
    graph: AffinityGraph,
    labels: IndexArray,
    is_known: BoolArray,
    confidences: FloatArray,
    budget: int,
) -> IndexArray:
    """Return the nodes of unknown class, the most informative for `budget` queries first.

    The graph is partitioned into one region per known or queried node. Each cluster without a known
    node ranks first, and then the regions' central nodes, by the total uncertainty of their region.
    """
    quotient, node_count = QuotientGraph.from_graph(graph.graph), len(labels)
    count = min(budget + int(is_known.sum()), node_count)
    regions = (
        partition_by_dendrogram(quotient, count)
        if 1 < count < node_count
        else np.arange(node_count) % count
    )
    regions, edges = intersect_partitions(regions, labels)[0], quotient.graph.tocoo()
    is_internal = regions[edges.row] == regions[edges.col]
    internal_edges = edges * sparse.coo_array((is_internal, edges.coords), edges.shape)
    volumes, centrality = quotient.volumes.clip(1e-300), np.ones(node_count)
    for _ in range(CENTRALITY_STEPS):
        centrality = internal_edges @ centrality / volumes
    ranks = rank_within_groups(regions, is_known, -centrality * volumes)
    uncertainties = graph.nodes.node_weights * (BASE_UNCERTAINTY + 1 - confidences)
    scores = np.bincount(regions, uncertainties)[regions]
    scores /= (1 + ranks + np.bincount(regions, is_known)[regions]) ** 2
    is_unseeded = (np.bincount(labels, is_known) == 0)[labels]
    scores[is_unseeded & (rank_within_groups(labels, -scores) == 0)] += scores.max()
    order = select_top_k(scores, node_count)
    return order[~is_known[order]]
