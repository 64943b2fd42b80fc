"""Partitions of overlapping clusters by dendrograms, and the consensus of several partitions."""

from operator import itemgetter

import numpy as np
from scipy import sparse

from eigencut.numerics.dense import intersect_partitions, select_top_k
from eigencut.numerics.sparse import build_csr_from_rows
from eigencut.numerics.types import FloatArray, IndexArray, SparseGraph
from eigencut.partition.dendrogram import Dendrogram
from eigencut.partition.louvain import LARGE_GRAPH_EDGE_COUNT, QuotientGraph, RandomWalk
from eigencut.partition.minor_groups import is_large

RESOLUTION_TRIALS = 4
MAX_COUNT_ERROR = 1.1  # a ratio of counts that ends the search; the consensus sets the exact count
MAX_SIGNATURES = 1000  # label combinations in the co-association matrix
SMOOTHING_STEPS, RESTART_PROBABILITY = 4, 0.2


def compute_consensus(labelings: list[IndexArray], weights: FloatArray, count: int) -> IndexArray:
    """Agglomerate the nodes into at most `count` clusters by co-association in `labelings`.

    Nodes with the same labels (signature) stay together. A rare signature is assigned by vote.
    """
    signatures: IndexArray = np.zeros(len(weights), np.int64)
    for labels in labelings:
        signatures, examples = intersect_partitions(signatures, labels)
    offsets = np.cumsum([0, *(labels.max() + 1 for labels in labelings)])
    columns = np.column_stack([labels[examples] for labels in labelings]) + offsets[:-1]
    membership = build_csr_from_rows(columns.astype(np.int32), np.ones(columns.shape), offsets[-1])
    sizes = np.bincount(signatures, weights)
    frequent = select_top_k(sizes, max(MAX_SIGNATURES, 3 * count))
    weighted = sparse.diags_array(sizes[frequent]) @ membership[frequent]
    coassociation = sparse.csr_array(weighted @ weighted.T)
    groups = Dendrogram.from_graph(coassociation, sizes[frequent], True).cut_at_count(count)
    averaging = build_csr_from_rows(
        groups[:, None], 1 / np.bincount(groups, sizes[frequent])[groups], count
    )
    labels = (membership @ (weighted.T @ averaging)).argmax(axis=1).astype(np.int32)
    labels[frequent] = groups
    return labels[signatures]


def partition_by_dendrogram(
    quotient: QuotientGraph,
    count: int,
    is_network: bool = False,
    resolution_factor: float = 1.0,
    first_level: QuotientGraph | None = None,
) -> IndexArray:
    """Agglomerate small Louvain communities into `count` clusters, and run local moves.

    If `is_network`, the resolution is lower, because smaller communities would be noise.
    Otherwise a `first_level` of Louvain's method may be given, which hardly depends on it.
    """
    resolution = resolution_factor * (max(1.5, count / 5) if is_network else max(4, count / 2))
    if is_large_network := is_network and quotient.graph.nnz > LARGE_GRAPH_EDGE_COUNT:
        # A high resolution fragments the largest communities; use it only if the lower one fails.
        high, resolution = resolution, min(resolution, resolution_factor * quotient.fine_resolution)
        supernodes = quotient.run_louvain(resolution, min_count=count)
        if supernodes is quotient and resolution < high:
            supernodes, resolution = quotient.run_louvain(high, min_count=count), high
    elif first_level and len(first_level) >= 2 * count:
        supernodes = first_level.run_louvain(resolution, max_levels=1, min_count=2 * count)
    else:
        max_levels = 30 if is_network else 2
        supernodes = quotient.run_louvain(resolution, max_levels=max_levels, min_count=2 * count)
    if is_network and len(supernodes) < len(quotient):
        refined = quotient.refine_labels(supernodes.node_to_group, resolution, allow_empty=True)
        supernodes = quotient.contract_groups(refined) if refined.max() + 1 >= count else supernodes
    supernodes = supernodes.downweight_weak_edges() if is_large_network else supernodes
    labels = supernodes.agglomerate_nodes(count, balanced=True)
    return quotient.refine_labels(labels, float(is_network))


def partition_by_resolution(quotient: QuotientGraph, count: int, weights: FloatArray) -> IndexArray:
    """Return about `count` large Louvain communities, by a short search over resolutions.

    Unlike a balanced dendrogram, this keeps communities of very unequal sizes.
    """
    resolution, trials = count / 8, []
    for _ in range(RESOLUTION_TRIALS):
        labels = quotient.find_communities(resolution)
        ratio = max(int(is_large(np.bincount(labels, weights)).sum()), 1) / count
        trials.append((max(ratio, ratio**-2), labels))  # a consensus can merge, but hardly divide
        if trials[-1][0] < MAX_COUNT_ERROR:
            break
        resolution /= np.clip(ratio, 0.4, 2.5)
    return min(trials, key=itemgetter(0))[1]


def smooth_labels(graph: SparseGraph, labels: IndexArray) -> IndexArray:
    """Relabel each node by a random walk with restart, relative to the stationary distribution.

    A low-degree node thus takes into account how strongly its neighbors belong to their clusters.
    """
    walk, cluster_count = RandomWalk.from_graph(graph), int(labels.max()) + 1
    scores = indicators = walk.allocate_scores(cluster_count)
    indicators[np.arange(len(labels)), labels] = 1
    indicators[:, :cluster_count] -= np.bincount(labels, walk.degrees) / walk.degrees.sum()
    for _ in range(SMOOTHING_STEPS):
        scores = walk.propagate_scores(
            scores, 1 - RESTART_PROBABILITY, indicators.copy(), RESTART_PROBABILITY
        )
    scores = walk.propagate_scores(scores, 1, indicators, 1e-3)  # an isolated node keeps its label
    return scores[:, :cluster_count].argmax(axis=1).astype(np.int32)
