"""Refinement of a partition under load bounds: simulated annealing, greedy moves and bin packing.

Annealing escapes the local minima at which greedy moves stop (Johnson et al., 1989). The bounds
enter as an augmented Lagrangian (Hestenes, 1969), so a full cluster can accept one node and release
another, and a surplus can travel through a chain of full clusters.
"""

from dataclasses import replace

import numpy as np

from eigencut.numerics.dense import rank_within_groups
from eigencut.numerics.jit import inline_kernel, kernel
from eigencut.numerics.sparse import get_csr_arrays
from eigencut.numerics.types import BoolArray, FloatArray, IndexArray
from eigencut.partition.constraints.size_problem import HEAVY_NODE_FRACTION, SizeProblem
from eigencut.partition.dendrogram import update_priority
from eigencut.partition.local_moves import compute_internal_weights

INITIAL_TEMPERATURE = 0.25  # in units of a node's degree over the square root of its edge count
_FIRST_PENALTY, _LAST_PENALTY = 0.015, 0.4  # per violation of one mean node weight, in those units
_MAX_OVERLOAD = 1.4  # times the upper bound; without this limit, heavy nodes would oscillate
_MIN_SWEEPS, _MAX_SWEEPS = 10, 60
_LARGE_NODE_COUNT = 50_000  # above it, the sweep limit grows with the width of a planar mesh
_INTERIOR = 1 - 1e-9  # the internal fraction of its degree from which a node is on no boundary
# Quantiles of the exponential distribution: the losses that the Metropolis criterion accepts.
_ACCEPTED_LOSSES = -np.log((np.arange(4096) + 0.5) / 4096)
_MAX_REBALANCE_PASSES = 6  # nodes of equal weight need two: one for each bound
_MAX_SWAPS_PER_CLUSTER = 8
_SWAP_CANDIDATE_COUNT = 64  # per cluster: the nodes with the lowest internal weight


def anneal_boundaries(
    problem: SizeProblem,
    labels: IndexArray,
    min_loads: FloatArray,
    budget: float,
    rng: np.random.Generator,
) -> IndexArray:
    """Reduce the cut in about `budget` edge visits, with `min_loads` as the lower bounds."""
    graph, node_count, node_weights = problem.graph, len(problem), problem.node_weights
    labels, internal = labels.astype(np.int32), compute_internal_weights(graph, labels)
    is_boundary = internal < _INTERIOR * problem.degrees
    boundary, edge_counts = np.flatnonzero(is_boundary & ~problem.is_fixed), np.diff(graph.indptr)
    if not len(boundary):
        return labels
    max_sweeps = _MAX_SWEEPS * max(1, node_count / _LARGE_NODE_COUNT) ** 0.5
    sweep_count = int(np.clip(budget / edge_counts[boundary].sum(), _MIN_SWEEPS, max_sweeps))
    # With a single temperature, light edges would be randomized while heavy ones stay frozen.
    scales = problem.degrees / np.sqrt(np.maximum(edge_counts, 1))
    progress = np.arange(sweep_count) / (sweep_count - 1)
    penalties = _FIRST_PENALTY * (_LAST_PENALTY / _FIRST_PENALTY) ** progress
    penalties = penalties * scales.mean() / node_weights.mean() ** 2
    queue = np.empty(node_count, np.int32)
    queue[: len(boundary)] = boundary
    nodes = node_weights, problem.degrees, scales, internal, labels, is_boundary | problem.is_fixed
    loads, buffers = problem.compute_loads(labels), np.zeros((2, problem.cluster_count))
    min_loads = np.asarray(min_loads, float)
    clusters = problem.max_load, min_loads, loads, problem.count_nodes(labels), *buffers
    schedule = INITIAL_TEMPERATURE * (1 - progress), penalties, _ACCEPTED_LOSSES
    random_state = int(rng.integers(2**62))
    _run_annealing(
        *get_csr_arrays(graph), *nodes, *clusters, *schedule, random_state, queue, len(boundary)
    )
    return labels


@inline_kernel
def _get_violation(load: float, low: float, high: float) -> float:
    """Return the signed distance of `load` from the interval [`low`, `high`]."""
    return load - (high if load > high else low if load < low else load)


@inline_kernel
def _compute_penalty(load: float, change: float, low: float, high: float) -> float:
    """Return the increase in the squared violation if `change` is added to `load`."""
    before, after = _get_violation(load, low, high), _get_violation(load + change, low, high)
    return after * after - before * before


@kernel
def _run_annealing(
    indptr: IndexArray,
    indices: IndexArray,
    weights: FloatArray,
    node_weights: FloatArray,
    degrees: FloatArray,
    scales: FloatArray,
    internal_weights: FloatArray,
    labels: IndexArray,
    is_queued: BoolArray,
    max_load: float,
    min_loads: FloatArray,
    loads: FloatArray,
    counts: IndexArray,
    multipliers: FloatArray,
    weight_to_cluster: FloatArray,
    temperatures: FloatArray,
    penalties: FloatArray,
    accepted_losses: FloatArray,
    random_state: int,
    queue: IndexArray,
    queue_length: int,
) -> None:
    """Propose the best adjacent cluster to each queued node. A move enqueues its neighbors.

    The Lagrange `multipliers` are expressed as weights that are added to the `loads`.
    """
    for sweep in range(len(temperatures)):
        temperature, penalty = temperatures[sweep], penalties[sweep]
        for cluster in range(len(loads)):
            load = loads[cluster] + multipliers[cluster]
            multipliers[cluster] = _get_violation(load, min_loads[cluster], max_load)
        position = 0
        while position < queue_length:
            node = np.uint32(queue[position])
            if internal_weights[node] >= _INTERIOR * degrees[node]:
                queue_length -= 1
                is_queued[node], queue[position] = False, queue[queue_length]
                continue
            position += 1
            random_state = random_state * 6364136223846793005 + 1442695040888963407  # Knuth's LCG
            source, size = np.uint32(labels[node]), node_weights[node]
            loss = temperature * scales[node] * accepted_losses[(random_state >> 40) & 4095]
            best_gain, load = internal_weights[node] - loss, loads[source] + multipliers[source]
            best_gain += penalty * _compute_penalty(load, -size, min_loads[source], max_load)
            if degrees[node] - internal_weights[node] < best_gain or counts[source] == 1:
                continue
            edges = range(np.uintp(indptr[node]), np.uintp(indptr[node + 1]))
            for edge in edges:
                weight_to_cluster[np.uint32(labels[np.uint32(indices[edge])])] += weights[edge]
            target, target_weight, weight_to_cluster[source] = source, 0.0, 0.0
            for edge in edges:
                label = np.uint32(labels[np.uint32(indices[edge])])
                if weight_to_cluster[label] > 0:
                    load = loads[label] + multipliers[label]
                    increase = _compute_penalty(load, size, min_loads[label], max_load)
                    gain = weight_to_cluster[label] - penalty * increase
                    if gain > best_gain and loads[label] + size <= _MAX_OVERLOAD * max_load:
                        target, target_weight, best_gain = label, weight_to_cluster[label], gain
                    weight_to_cluster[label] = 0.0
            if target == source:
                continue
            labels[node], internal_weights[node] = target, target_weight
            loads[source], counts[source] = loads[source] - size, counts[source] - 1
            loads[target], counts[target] = loads[target] + size, counts[target] + 1
            for edge in edges:
                neighbor = np.uint32(indices[edge])
                internal_weights[neighbor] += weights[edge] * (labels[neighbor] == target)
                internal_weights[neighbor] -= weights[edge] * (labels[neighbor] == source)
                if not is_queued[neighbor]:
                    is_queued[neighbor], queue[queue_length] = True, neighbor
                    queue_length += 1


def rebalance_loads(problem: SizeProblem, labels: IndexArray) -> IndexArray:
    """Apply the moves that reduce the violation, in order of cut gain per node weight."""
    labels, previous_violation = labels.astype(np.int32), np.inf
    for _ in range(_MAX_REBALANCE_PASSES):
        if not 0 < (violation := problem.sum_violations(labels)) < previous_violation:
            break
        previous_violation = violation
        _run_rebalance_pass(problem, labels)
    return labels


def create_initial_partition(problem: SizeProblem, rng: np.random.Generator) -> IndexArray:
    """Return clusters of equal load by greedy graph growing, starting from a single cluster."""
    node_count, mean_load = len(problem), problem.mean_load
    labels = np.zeros(node_count, np.int32)
    labels[rng.integers(node_count)] = problem.cluster_count - 1
    _run_rebalance_pass(replace(problem, min_load=mean_load, max_load=mean_load, slack=0.0), labels)
    # A node that outweighs several clusters leaves some of them empty.
    nonempty, first_nodes = np.unique(labels, return_index=True)
    empty = np.delete(np.arange(problem.cluster_count), nonempty)
    labels[np.delete(np.arange(node_count), first_nodes)[: len(empty)]] = empty
    return labels


def _run_rebalance_pass(problem: SizeProblem, labels: IndexArray) -> None:
    """Update `labels` in place, moving each node at most once."""
    n, node_weights = len(problem), problem.node_weights
    is_movable = ~problem.is_fixed & (node_weights > 0)
    max_gains = problem.degrees - 2 * compute_internal_weights(problem.graph, labels)
    priorities = np.divide(max_gains, node_weights, out=np.full(n, -np.inf), where=is_movable)
    loads, (low, high) = problem.compute_loads(labels), problem.bounds
    sink = int(loads.argmin()), low if loads.min() < low else problem.mean_load
    nodes = node_weights, is_movable, labels, priorities, np.tile(np.arange(n, dtype=np.int32), 2)
    clusters = loads, problem.count_nodes(labels), np.zeros(problem.cluster_count)
    _move_by_priority(*get_csr_arrays(problem.graph), *nodes, *clusters, low, high, *sink)


@inline_kernel
def _compute_reduction(load: float, change: float, low: float, high: float) -> float:
    """Return the decrease in the absolute violation if `change` is added to `load`."""
    return abs(_get_violation(load, low, high)) - abs(_get_violation(load + change, low, high))


@kernel
def _move_by_priority(
    indptr: IndexArray,
    indices: IndexArray,
    weights: FloatArray,
    node_weights: FloatArray,
    is_movable: BoolArray,
    labels: IndexArray,
    priorities: FloatArray,
    tree: IndexArray,
    loads: FloatArray,
    counts: IndexArray,
    weight_to_cluster: FloatArray,
    low: float,
    high: float,
    sink: int,
    sink_load: float,
) -> None:
    """Lazy greedy search: rescore the top node of the tournament `tree`, and move it if still top.

    A node can move to an adjacent cluster or to `sink`. The lightest cluster replaces `sink` only
    once that has reached `sink_load`, so that the nodes it receives are contiguous.
    """
    for index in range(len(labels) - 1, 0, -1):
        left, right = tree[2 * index], tree[2 * index + 1]
        tree[index] = right if priorities[right] > priorities[left] else left
    while priorities[tree[1]] > -np.inf:
        node = np.intp(tree[1])
        source, size, start, stop = labels[node], node_weights[node], indptr[node], indptr[node + 1]
        for edge in range(start, stop):
            weight_to_cluster[labels[indices[edge]]] += weights[edge]
        target, best_gain = source, -np.inf
        reduction = _compute_reduction(loads[source], -size, low, high)
        for edge in range(start, stop + 1):
            label = labels[indices[edge]] if edge < stop else sink
            improves = reduction + _compute_reduction(loads[label], size, low, high) > 1e-9 * size
            if improves and label != source and counts[source] > 1:
                gain = (weight_to_cluster[label] - weight_to_cluster[source]) / size
                if gain > best_gain:
                    target, best_gain = label, gain
        for edge in range(start, stop):
            weight_to_cluster[labels[indices[edge]]] = 0.0
        update_priority(tree, priorities, node, best_gain)
        if target == source or priorities[tree[1]] > best_gain:
            continue
        labels[node], is_movable[node] = target, False
        loads[source], counts[source] = loads[source] - size, counts[source] - 1
        loads[target], counts[target] = loads[target] + size, counts[target] + 1
        update_priority(tree, priorities, node, -np.inf)
        for edge in range(start, stop):
            if is_movable[indices[edge]]:
                update_priority(tree, priorities, np.intp(indices[edge]), np.inf)
        if loads[sink] + size / 2 >= sink_load:
            for cluster in range(len(loads)):
                sink = cluster if loads[cluster] < loads[sink] else sink


def enforce_bounds(problem: SizeProblem, labels: IndexArray) -> IndexArray:
    """Meet the load bounds by moves, then swaps, then repacking the overflow, then all nodes.

    The last step discards the clusters, so it runs only on the finest graph, and must succeed.
    """
    labels = rebalance_loads(problem, labels) if problem.sum_violations(labels) else labels
    if not problem.sum_violations(labels):
        return labels
    best = _swap_nodes(problem, labels)
    for prefer_current in (True,) if problem.slack else (True, False):
        if problem.sum_violations(best):
            repacked = _pack_nodes(problem, labels, prefer_current)
            candidate = _swap_nodes(problem, rebalance_loads(problem, repacked))
            is_acceptable = prefer_current or not problem.sum_violations(candidate)
            if is_acceptable and problem.count_nodes(candidate)[labels].all():
                best = min(best, candidate, key=problem.compute_cost)
    return best


def distribute_heavy_nodes(problem: SizeProblem, labels: IndexArray) -> IndexArray:
    """Repack heavy nodes that alone overfill a cluster, and would displace its other nodes."""
    min_weight = HEAVY_NODE_FRACTION * problem.mean_load
    has_heavy_nodes = problem.node_weights.max() >= min_weight
    return _pack_nodes(problem, labels, True, min_weight) if has_heavy_nodes else labels


def _swap_nodes(problem: SizeProblem, labels: IndexArray) -> IndexArray:
    """Swap nodes with the cluster of largest violation while that reduces the total violation."""
    labels, sizes = labels.copy(), problem.node_weights
    internal = compute_internal_weights(problem.graph, labels)
    nodes, loads = np.flatnonzero(~problem.is_fixed), problem.compute_loads(labels)
    nodes = nodes[rank_within_groups(labels[nodes], internal[nodes]) < _SWAP_CANDIDATE_COUNT]
    nodes = nodes[np.lexsort((internal[nodes], sizes[nodes]))]
    for _ in range(_MAX_SWAPS_PER_CLUSTER * problem.cluster_count):
        violations = problem.compute_violations(loads)
        worst = violations.argmax()
        inside, outside = nodes[labels[nodes] == worst], nodes[labels[nodes] != worst]
        if not (violations[worst] and len(inside) and len(outside)):
            break
        # Pair each outside node with the two inside nodes that would best equalize the loads.
        ideal_sizes = sizes[outside] + (loads[worst] - loads[labels[outside]]) / 2
        ranks = np.searchsorted(sizes[inside], ideal_sizes)
        inside, outside = inside.take(np.append(ranks - 1, ranks), mode="clip"), np.tile(outside, 2)
        changes, sources = sizes[outside] - sizes[inside], labels[outside]
        gains = violations[worst] - problem.compute_violations(loads[worst] + changes)
        gains += violations[sources] - problem.compute_violations(loads[sources] - changes)
        if gains.max() <= 1e-9 * problem.mean_load:
            break
        costs = internal[inside] + internal[outside]
        best = np.where(gains >= gains.max() / 2, costs, np.inf).argmin()
        labels[inside[best]], labels[outside[best]] = sources[best], worst
        loads[[worst, sources[best]]] += changes[best], -changes[best]
    return labels


def _pack_nodes(
    problem: SizeProblem, labels: IndexArray, prefer_current: bool, min_weight: float = 0
) -> IndexArray:
    """Put nodes of at least `min_weight`, heaviest first, in the lightest cluster (Graham, 1969).

    With `prefer_current`, a node stays in its current cluster if it still fits there.
    """
    labels, sizes = labels.copy(), problem.node_weights
    nodes = np.flatnonzero(~problem.is_fixed & (sizes >= min_weight))
    loads = np.bincount(labels, sizes * problem.is_fixed, problem.cluster_count)
    order = nodes[
        np.lexsort((-compute_internal_weights(problem.graph, labels)[nodes], -sizes[nodes]))
    ]
    _assign_overflow(order, sizes, problem.max_load if prefer_current else -np.inf, labels, loads)
    return labels


@kernel
def _assign_overflow(
    order: IndexArray, sizes: FloatArray, capacity: float, labels: IndexArray, loads: FloatArray
) -> None:
    for node in order:
        if loads[labels[node]] + sizes[node] > capacity:
            for cluster in range(len(loads)):
                if loads[cluster] < loads[labels[node]]:
                    labels[node] = cluster
        loads[labels[node]] += sizes[node]
