"""Semi-supervised partitioning: adapts a partition to known classes and pairwise constraints."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from eigencut.numerics.dense import intersect_partitions, rank_within_groups, select_top_k
from eigencut.numerics.jit import kernel
from eigencut.numerics.parallel import run_parallel
from eigencut.numerics.sparse import build_indicator_matrix
from eigencut.numerics.types import FloatArray, IndexArray, SparseGraph
from eigencut.partition.assignment import relabel_consecutive
from eigencut.partition.auto.profile import GraphProfile
from eigencut.partition.consensus import partition_by_dendrogram
from eigencut.partition.constraints import propagation
from eigencut.partition.constraints.node_constraints import PairwiseConstraints
from eigencut.partition.local_moves import compute_internal_weights
from eigencut.partition.louvain import LARGE_GRAPH_EDGE_COUNT, QuotientGraph, RandomWalk
from eigencut.partition.records import MAX_LABEL_EIGENVECTORS, CandidatePartition

_MAX_SCORING_COST = 2e7  # edges times clusters, up to which any cluster count gets dense scores
_MUST_LINK_WEIGHT = 0.5  # as an edge, in mean degrees
_SUPERNODES_PER_CLUSTER = 3
_RESTART_RATIO = 0.3  # violated pairs per pair within a cluster, from which a large graph restarts
_MAX_STALLED_MOVES = 20_000  # after which the remaining conflicts are considered unavoidable
_TABU_TENURE = 10  # about the number of moves for which a group cannot return to a color


def count_unseeded_clusters(initial: CandidatePartition, pairwise: PairwiseConstraints) -> int:
    """Count the seedless clusters. Unless `initial` is confident, seeds may be misassigned."""
    k = int(initial.labels.max()) + 1
    count = k - len(np.unique(initial.labels[pairwise.seeds]))
    return (
        count if initial.evidence == "separated" else min(count, max(k - pairwise.class_count, 0))
    )


def partition_constrained(
    profile: GraphProfile,
    initial: CandidatePartition,
    pairwise: PairwiseConstraints,
    k: int,
) -> CandidatePartition:
    """Return up to `k` clusters, classes first. A confident, feasible `initial` is kept."""
    labels, quotient, nodes = initial.labels, profile.quotient, pairwise.nodes
    graph, class_count = quotient.graph, pairwise.class_count
    can_score = k <= MAX_LABEL_EIGENVECTORS or graph.nnz * k <= _MAX_SCORING_COST
    is_confident = initial.evidence == "separated" or k == 1
    if class_count:
        seeds, classes = _build_seeds(labels, pairwise, k), np.full(labels.max() + 1, -1, np.int32)
        is_seed = seeds >= 0
        classes[labels[is_seed]] = seeds[is_seed]
        if is_confident and classes.min() >= 0 and (classes[labels] == seeds)[is_seed].all():
            labels = classes[labels]
        elif can_score:
            walk, per_class = RandomWalk.from_graph(graph), len(pairwise.seeds) / class_count
            is_low_dim = profile.geometry == "low"
            scores = propagation.propagate_labels(walk, seeds, labels, per_class, is_low_dim)
            labels, is_confident = np.where(is_seed, seeds, scores.argmax(axis=1)), False
        else:
            labels = propagation.assign_nearest_seeds(graph, seeds, labels)
    if any(map(len, pairwise.pairs)) and not (
        is_confident and pairwise.count_violations(labels) == 0
    ):
        if can_score:
            labels, preferences, _ = _find_best_posterior(profile, labels, pairwise, k)
        else:
            indicators = build_indicator_matrix(labels, k)
            fractions = graph[nodes] @ indicators / quotient.volumes[nodes, None].clip(1e-300)
            preferences = pairwise.pool_scores((fractions + indicators[nodes]).toarray())
        colors = color_graph(pairwise.conflicts, preferences, class_count, profile.config.seed)
        labels = labels.copy()
        labels[nodes] = colors[pairwise.groups[nodes]]
    labels = _fill_empty_clusters(quotient, labels, initial.labels, pairwise, k)
    return CandidatePartition(labels, "guided", initial.evidence if is_confident else None)


def _build_seeds(clusters: IndexArray, pairwise: PairwiseConstraints, k: int) -> IndexArray:
    """Return each node's class or -1. The `clusters` with the fewest seeds become new classes."""
    sizes = np.bincount(clusters)
    seed_counts = np.bincount(clusters[pairwise.seeds], minlength=len(sizes))
    new_clusters = np.lexsort((-sizes, seed_counts))[: k - pairwise.class_count]
    classes = np.full(len(sizes), -1, np.int32)
    classes[new_clusters] = pairwise.class_count + np.arange(len(new_clusters))
    seeds = classes[clusters]
    seeds[pairwise.seeds] = pairwise.groups[pairwise.seeds]
    return seeds


def _find_best_posterior(
    profile: GraphProfile, labels: IndexArray, pairwise: PairwiseConstraints, k: int
) -> propagation.Posterior:
    """Run belief propagation from `labels` and other initializations; return the most likely."""
    quotient, is_network = profile.quotient, profile.geometry == "network"
    walks = [RandomWalk.from_graph(view.graph) for view in [quotient, *profile.multiscale_graphs]]
    initializers: list[Callable[[], IndexArray]] = [lambda: labels]
    if not pairwise.class_count:  # classes already determine their clusters
        if _SUPERNODES_PER_CLUSTER * k <= min(MAX_LABEL_EIGENVECTORS, len(quotient)):
            initializers.append(partial(_merge_supernodes, quotient, pairwise, k, is_network))
        internal_count = np.equal(*labels[np.vstack(pairwise.pairs).T]).sum()
        if quotient.graph.nnz <= LARGE_GRAPH_EDGE_COUNT:
            initializers.append(partial(_partition_linked, quotient, pairwise, k, is_network))
        elif pairwise.count_violations(labels) < _RESTART_RATIO * internal_count:
            initializers = initializers[:1]

    def run_from(initialize: Callable[[], IndexArray]) -> propagation.Posterior:
        return propagation.run_belief_propagation(walks, pairwise, initialize(), k)

    posteriors = run_parallel([partial(run_from, initialize) for initialize in initializers])
    return max(posteriors, key=lambda posterior: posterior.log_likelihood)


def _partition_linked(
    quotient: QuotientGraph, pairwise: PairwiseConstraints, k: int, is_network: bool
) -> IndexArray:
    """Partition the graph into `k` clusters with the must-links added as edges."""
    weights = _MUST_LINK_WEIGHT * quotient.volumes.mean() * np.not_equal(*pairwise.must_link.T)
    edges = sparse.csr_array((weights, tuple(pairwise.must_link.T)), quotient.graph.shape)
    return partition_by_dendrogram(
        QuotientGraph.from_graph(quotient.graph + (edges + edges.T)), k, is_network
    )


def _merge_supernodes(
    quotient: QuotientGraph, pairwise: PairwiseConstraints, k: int, is_network: bool
) -> IndexArray:
    """Oversegment the graph and merge down to `k`: by net must-link count, then by edge density."""
    supernodes = quotient.contract_groups(
        partition_by_dendrogram(quotient, _SUPERNODES_PER_CLUSTER * k, is_network)
    )
    groups: IndexArray = np.arange(len(supernodes))
    votes = np.zeros((len(supernodes),) * 2)
    for pairs, vote in zip(pairwise.pairs, (1, -1), strict=True):
        np.add.at(votes, tuple(supernodes.node_to_group[pairs.T]), vote)
    total_volume = supernodes.volumes.sum() or 1
    for count in range(len(supernodes), k, -1):
        indicators = np.eye(count)[groups]
        fractions = supernodes.volumes @ indicators / total_volume + 1e-12
        edges = indicators.T @ (supernodes.graph @ indicators) / total_volume
        density = (edges + 1e-9) / np.outer(fractions, fractions)
        scores = indicators.T @ (votes + votes.T) @ indicators + density / (1 + density)
        np.fill_diagonal(scores, -np.inf)
        left, right = np.unravel_index(scores.argmax(), scores.shape)
        groups = relabel_consecutive(np.where(groups == right, left, groups))
    return groups[supernodes.node_to_group]


def _fill_empty_clusters(
    quotient: QuotientGraph,
    labels: IndexArray,
    initial_labels: IndexArray,
    pairwise: PairwiseConstraints,
    k: int,
) -> IndexArray:
    """Fill each empty cluster with the block of nodes whose move loses the least modularity.

    Blocks are seedless groups and intersections with `initial_labels`, or else single nodes.
    """
    labels, n, graph = labels.astype(np.int32), len(labels), quotient.graph
    for keys in (initial_labels, np.arange(n)):
        if len(empty := np.flatnonzero(np.bincount(labels, minlength=k) == 0)) == 0:
            break
        blocks, members = intersect_partitions(
            labels, np.where(pairwise.groups < 0, keys, n + pairwise.groups)
        )
        block_labels, volumes = labels[members], np.bincount(blocks, quotient.volumes)
        cuts = np.bincount(
            blocks,
            compute_internal_weights(graph, labels) - compute_internal_weights(graph, blocks),
        )
        remaining_volumes = np.bincount(block_labels, volumes)[block_labels] - volumes
        costs = cuts - volumes * remaining_volumes / (volumes.sum() or 1)
        costs[blocks[pairwise.seeds]] = np.inf
        movable = np.flatnonzero(
            rank_within_groups(block_labels, -costs) > 0
        )  # each cluster keeps one
        moved = movable[select_top_k(-costs[movable], len(empty))]
        block_labels[moved] = empty[: len(moved)]
        labels = block_labels[blocks]
    return relabel_consecutive(labels)


def color_graph(
    graph: SparseGraph, preferences: FloatArray, fixed_count: int, seed: int
) -> IndexArray:
    """Color `graph` with few conflicts, by `preferences` (n, k). Node i < `fixed_count` gets i.

    Greedy coloring by descending preference margin, with unit propagation, is exact for k = 2.
    Tabu search (Hertz and de Werra, 1987) removes the remaining conflicts.
    """
    colors, (n, k) = preferences.argmax(axis=1).astype(np.int32), preferences.shape
    if k == 1 or (np.repeat(colors, np.diff(graph.indptr)) != colors[graph.indices]).all():
        return colors
    second, best = np.partition(preferences, -2, axis=1)[:, -2:].T
    rng, min_conflict_count = np.random.default_rng(seed), np.inf
    degrees = np.diff(graph.indptr)
    # The search can stall in the basin of a wrong early choice, so other orders follow.
    for priorities in (best - second, degrees, degrees * rng.random(n)):
        trial, conflicts = colors.copy(), np.zeros((n, k), np.int32)  # neighbors of each color
        state = graph.indptr, graph.indices, preferences, fixed_count, trial, conflicts
        _color_greedily(*state, select_top_k(priorities, n))
        if conflicts[np.arange(n), trial].any():
            trial = _run_tabu_search(*state, rng.random(_MAX_STALLED_MOVES))
        if (
            count := (np.repeat(trial, degrees) == trial[graph.indices]).sum()
        ) < min_conflict_count:
            colors, min_conflict_count = trial, count
        if count == 0:
            break
    return colors


@kernel
def _color_greedily(
    indptr: IndexArray,
    indices: IndexArray,
    preferences: FloatArray,
    fixed_count: int,
    colors: IndexArray,
    conflicts: IndexArray,
    order: IndexArray,
) -> None:
    """Color the nodes in `order`, but first any node that has a single conflict-free color."""
    n, k = conflicts.shape
    free_color_counts, is_colored = np.full(n, k), np.zeros(n, np.bool_)
    queue, head, tail = np.arange(2 * n), 0, fixed_count
    for next_node in order:
        while head < tail or not is_colored[next_node]:
            node = queue[head] if head < tail else next_node
            head += head < tail
            if is_colored[node]:
                continue
            best = node if node < fixed_count else 0
            for color in range(k if node >= fixed_count else 0):
                gain = conflicts[node, best] - conflicts[node, color]
                if gain > 0 or (gain == 0 and preferences[node, color] > preferences[node, best]):
                    best = color
            colors[node], is_colored[node] = best, True
            for neighbor in indices[indptr[node] : indptr[node + 1]]:
                conflicts[neighbor, best] += 1
                if conflicts[neighbor, best] == 1:
                    free_color_counts[neighbor] -= 1
                    if free_color_counts[neighbor] == 1:
                        queue[tail] = neighbor
                        tail += 1


@kernel
def _run_tabu_search(
    indptr: IndexArray,
    indices: IndexArray,
    preferences: FloatArray,
    fixed_count: int,
    colors: IndexArray,
    conflicts: IndexArray,
    random_values: FloatArray,
) -> IndexArray:
    """Recolor conflicting nodes one at a time, and return the coloring with fewest conflicts."""
    n, k = conflicts.shape
    tabu_until, best_colors = np.zeros((n, k), np.int32), colors.copy()
    active, is_active, active_count = np.empty(n, np.int32), np.zeros(n, np.bool_), 0
    for node in range(fixed_count, n):
        if conflicts[node, colors[node]]:
            active[active_count], is_active[node] = node, True
            active_count += 1
    move = stalled = excess = 0  # `excess` counts conflicts beyond those of `best_colors`
    while stalled < len(random_values):
        best_node, target, min_cost, kept_count = -1, 0, np.inf, 0
        for node in active[:active_count]:
            source = colors[node]
            is_active[node] = conflicts[node, source] > 0
            if not is_active[node]:
                continue
            active[kept_count] = node
            kept_count += 1
            noise = random_values[(move + node) % len(random_values)]
            for color in range(k):
                change = conflicts[node, color] - conflicts[node, source]
                loss = preferences[node, source] - preferences[node, color]
                cost = change + 0.4 * loss / (1 + abs(loss)) * noise
                is_allowed = tabu_until[node, color] <= move or excess + change < 0
                if color != source and is_allowed and cost < min_cost:
                    best_node, target, min_cost = node, color, cost
        active_count, move, stalled = kept_count, move + 1, stalled + 1 + kept_count // _TABU_TENURE
        if kept_count == 0:
            break
        if best_node < 0:
            continue
        source, colors[best_node] = colors[best_node], target
        excess += conflicts[best_node, target] - conflicts[best_node, source]
        tenure = _TABU_TENURE + kept_count + stalled % (k * n) // _TABU_TENURE  # growth ends cycles
        duration = int(tenure * random_values[move % len(random_values)])
        tabu_until[best_node, source] = move + 1 + duration
        for neighbor in indices[indptr[best_node] : indptr[best_node + 1]]:
            conflicts[neighbor, source] -= 1
            conflicts[neighbor, target] += 1
            if colors[neighbor] == target and neighbor >= fixed_count and not is_active[neighbor]:
                active[active_count], is_active[neighbor] = neighbor, True
                active_count += 1
        if excess < 0:
            best_colors, excess, stalled = colors.copy(), 0, 0
    return best_colors
