"""Local moves: each node joins the adjacent cluster that improves the objective most."""

from functools import partial

import numpy as np

from eigencut.numerics.jit import inline_kernel, kernel
from eigencut.numerics.parallel import map_row_slices
from eigencut.numerics.simd import PREFETCH_MIN_NODES, prefetch_element
from eigencut.numerics.sparse import CsrArrays, get_csr_arrays, get_mean_row_length
from eigencut.numerics.types import BoolArray, FloatArray, IndexArray, SparseGraph

MAX_INTERNAL_FRACTION = 0.7  # of its volume; a node with more starts inactive
WEIGHT, VOLUME = 0, 1  # columns of `cluster_sums`: weight from the current node; cluster volume


def compute_internal_weights(graph: SparseGraph, labels: IndexArray) -> FloatArray:
    """Return the total weight of each node's edges to nodes with the same label."""
    totals, labels = np.empty(len(labels)), labels.astype(np.int32, copy=False)
    sum_rows = partial(_sum_internal_weights, *get_csr_arrays(graph), labels)
    cost = 2 * get_mean_row_length(graph)
    map_row_slices(lambda rows: sum_rows(rows.start, rows.stop, totals), len(labels), cost)
    return totals


def run_local_moves(
    graph: SparseGraph,
    volumes: FloatArray,
    labels: IndexArray,
    resolution: float = 0.0,
    max_sweeps: int = 20,
) -> IndexArray:
    """Move nodes to raise the modularity at `resolution` or, at 0, to lower the normalized cut.

    Clusters can become empty. Moves are sequential: random reads of memory limit their speed, and
    simultaneous ones overfill the same small clusters.
    """
    labels, penalty = labels.astype(np.int32), resolution / max(float(volumes.sum()), 1e-300)
    clusters = np.arange(labels.max() + 1, dtype=np.int32)
    has_groups = len(clusters) < len(labels)
    internal = compute_internal_weights(graph, labels) if has_groups else np.zeros(len(labels))
    cluster_sums = np.zeros((len(clusters), 2))  # interleaved, since the columns are read together
    cluster_sums[:, VOLUME] = np.bincount(labels, volumes)
    associations, candidates = np.bincount(labels, internal), np.empty(len(clusters) + 1, np.int32)
    is_active = internal < MAX_INTERNAL_FRACTION * volumes
    if penalty and has_groups:  # no other cluster offers more than the rest of the node's edges
        is_active &= (
            internal - penalty * volumes * cluster_sums[labels, VOLUME] < volumes - internal
        )
    for _ in range(max_sweeps):
        if not is_active.any():
            break
        state = labels, is_active, cluster_sums, associations, candidates
        _move_active_nodes(get_csr_arrays(graph), volumes, penalty, *state)
        if (
            len(clusters) > PREFETCH_MIN_NODES
        ):  # drop empty clusters, so that the rest fit the cache
            is_kept = np.zeros(len(clusters), bool)
            is_kept[labels] = True
            labels, clusters = (np.cumsum(is_kept, dtype=np.int32) - 1)[labels], clusters[is_kept]
            cluster_sums, associations = cluster_sums[is_kept], associations[is_kept]
    return clusters[labels]


@kernel
def _sum_internal_weights(
    indptr: IndexArray,
    indices: IndexArray,
    weights: FloatArray,
    labels: IndexArray,
    start: int,
    stop: int,
    totals: FloatArray,
) -> None:
    for node in range(start, stop):
        total = 0.0
        for edge in range(np.uintp(indptr[node]), np.uintp(indptr[node + 1])):
            total += weights[edge] * (labels[np.uint32(indices[edge])] == labels[node])
        totals[node] = total


@kernel
def _move_active_nodes(
    graph: CsrArrays,
    volumes: FloatArray,
    penalty: float,
    labels: IndexArray,
    is_active: BoolArray,
    cluster_sums: FloatArray,
    associations: FloatArray,
    candidates: IndexArray,
) -> None:
    """Move each active node to the cluster with the highest gain; a move activates its neighbors.

    `associations` holds the edge weight within each cluster; `candidates` is a scratch buffer.
    """
    (indptr, indices, weights), first, second, third = graph, 0, 0, 0  # the next active nodes
    for node in range(len(labels)):
        if not is_active[node]:
            continue
        if len(labels) > PREFETCH_MIN_NODES and node >= first:
            first, second, third = second, third, max(third, node) + 1
            while third < len(labels) - 1 and not is_active[third]:
                third += 1
            third = min(third, len(labels) - 1)
            _prefetch_nodes(graph, labels, cluster_sums, first, second, third)
        source, node_volume = labels[node], volumes[node]
        is_active[node], candidates[0], count = False, source, 1
        for edge in range(np.uintp(indptr[node]), np.uintp(indptr[node + 1])):
            label = np.uint32(labels[np.uint32(indices[edge])])
            candidates[np.uintp(count)] = label
            count += (cluster_sums[label, WEIGHT] == 0) & (label != source) & (weights[edge] > 0)
            cluster_sums[label, WEIGHT] += weights[edge]
        cluster_sums[source, VOLUME] -= node_volume
        associations[source] -= 2 * cluster_sums[source, WEIGHT]
        target, max_gain = source, -np.inf
        for rank in range(count):
            label = np.uint32(candidates[rank])
            weight, volume = cluster_sums[label, WEIGHT], cluster_sums[label, VOLUME]
            if penalty:
                gain = weight - penalty * node_volume * volume
            else:
                cohesion = associations[label] / max(volume, 1e-300)
                gain = (2 * weight - node_volume * cohesion) / (volume + node_volume)
                gain = np.inf if rank == 0 and volume < 1e-6 * node_volume else gain
            is_better = gain > max_gain
            target = candidates[rank] if is_better else target
            max_gain = gain if is_better else max_gain
        cluster_sums[target, VOLUME] += node_volume
        associations[target] += 2 * cluster_sums[target, WEIGHT]
        for rank in range(count):
            cluster_sums[np.uint32(candidates[rank]), WEIGHT] = 0.0
        if target != source:
            labels[node] = target
            for edge in range(np.uintp(indptr[node]), np.uintp(indptr[node + 1])):
                neighbor = np.uint32(indices[edge])
                is_active[neighbor] |= labels[neighbor] != target


@inline_kernel
def _prefetch_nodes(
    graph: CsrArrays,
    labels: IndexArray,
    cluster_sums: FloatArray,
    first: int,
    second: int,
    third: int,
) -> None:
    """Prefetch the edges of `third`, the labels around `second`, and the sums around `first`."""
    indptr, indices, weights = graph
    for step in range(0, 32, 8):
        prefetch_element(indices, indptr[third] + step)
        prefetch_element(weights, indptr[third] + step)
    for edge in range(np.uintp(indptr[second]), np.uintp(indptr[second + 1])):
        prefetch_element(labels, indices[edge])
    if len(cluster_sums) > PREFETCH_MIN_NODES:
        for edge in range(np.uintp(indptr[first]), np.uintp(indptr[first + 1])):
            prefetch_element(cluster_sums, 2 * labels[np.uint32(indices[edge])])
