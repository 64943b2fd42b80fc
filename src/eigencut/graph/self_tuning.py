"""Neighbor graphs with local bandwidths: the default self-tuning graph and a multiscale graph."""

import numpy as np
from scipy import sparse

from eigencut.config.resolved import KD_TREE_MAX_DIMENSIONS, Geometry, ResolvedConfig
from eigencut.config.tuning import TUNING
from eigencut.graph.affinity import compute_bandwidths
from eigencut.graph.neighbors.dimension import DIMENSION_NEIGHBOR_COUNT, estimate_dimension
from eigencut.graph.neighbors.top_k import Neighbors
from eigencut.graph.nodes import (
    NodeKind,
    Nodes,
    find_node_neighbors,
)
from eigencut.numerics.dense import compute_squared_norms
from eigencut.numerics.jit import kernel
from eigencut.numerics.parallel import map_row_slices
from eigencut.numerics.sparse import add_transpose, compute_degrees, scale_weights, with_weights
from eigencut.numerics.types import FloatArray, IndexArray, SparseGraph

EXTENDED_RANK_STRIDE = 3
MIN_KERNEL_VALUE = 3e-3  # a weaker edge would attach an outlier to a cluster, so it is dropped
MIN_PLAUSIBLE_DIMENSION = 0.8  # a lower estimate means that the outer neighbors lie across a gap
MIN_GAP_RANK = 4  # among nearer neighbors, any distance gap may be random
MULTISCALE_DECAY = 0.1  # per squared distance in bandwidths, so that edges do not span gaps
MULTISCALE_BANDWIDTH_COUNT = 10  # neighbors
MULTISCALE_RANK_RATIO = 1.15  # between consecutive neighbor ranks that receive an edge

type Edges = tuple[IndexArray, FloatArray]  # neighbor indices and weights, one row per node


def get_search_count(config: ResolvedConfig, column_count: int) -> int:
    """Return the number of neighbors that the initial search must find."""
    default = (
        TUNING.extended_neighbor_count
        if column_count > KD_TREE_MAX_DIMENSIONS
        else DIMENSION_NEIGHBOR_COUNT
    )
    return config.n_neighbors or default


def build_self_tuning_graph(
    nodes: Nodes, neighbors: Neighbors, config: ResolvedConfig
) -> tuple[SparseGraph, int, Geometry, float]:
    """Return the graph, its neighbor count, its geometry and the intrinsic dimension.

    The weights are exp(-c d² / sᵢsⱼ), with local bandwidths s. In low dimensions they are scaled by
    density, so that cuts prefer sparse regions. In high dimensions the nearest neighbors form small
    cliques, which weak edges to an extended neighborhood connect.
    """
    node_count, searched_count = neighbors.indices.shape
    if searched_count == 0:
        return sparse.csr_array((node_count, node_count)), 0, "low", 2.0
    dimension = estimate_dimension(neighbors.distances)
    if dimension < MIN_PLAUSIBLE_DIMENSION:
        dimension = estimate_dimension(neighbors.distances, local=True)
    variances = nodes.variances
    if variances is not None and np.median(neighbors.distances[:, 0] ** 2 / variances[:, 0]) < 1:
        # Only in many dimensions do means lie closer to each other than to their own rows.
        dimension = max(dimension, TUNING.min_noise_dimension)
    has_points = nodes.kind is NodeKind.POINTS
    is_low_dim = config.is_image_manifold or (
        has_points and nodes.points.shape[1] <= KD_TREE_MAX_DIMENSIONS
    )
    is_high_dim = not is_low_dim and dimension > TUNING.surface_max_dimension
    count = config.n_neighbors or _choose_neighbor_count(node_count, dimension, is_high_dim)
    if searched_count < min(count, node_count - 1) and has_points:
        neighbors = find_node_neighbors(nodes.index, count)
    indices, distances = neighbors
    count = min(count, indices.shape[1])
    is_extended = is_high_dim and not config.n_neighbors
    max_rank = min(node_count // 6, indices.shape[1]) if is_extended else 0
    ranks = np.r_[:count, count + 1 : max_rank : EXTENDED_RANK_STRIDE]

    bandwidths = _compute_robust_bandwidths(distances[:, :count], dimension)
    extended = np.maximum(np.nan_to_num(distances[:, ranks[-1]], posinf=0), bandwidths)
    radii = np.empty(node_count)
    _fill_radii_before_gap(distances, count - 1, ranks[-1], TUNING.extended_gap_fraction, radii)
    widths = np.maximum(radii, bandwidths)
    factors = np.ones(node_count)
    if not is_high_dim:
        weights = nodes.node_weights
        if nodes.is_pooled:  # smooth the sampling noise in the weights of representatives
            weights = weights + weights[indices[:, :count]] @ np.ones(count)
        power = (
            TUNING.image_density_exponent if config.is_image_manifold else TUNING.density_exponent
        )
        power *= np.clip(dimension / 2, 0.5, 1)  # on a curve, bandwidth reflects density less
        densities = np.sqrt(weights) * (bandwidths.min() / bandwidths) ** power
        median = np.quantile(densities, 0.5, weights=nodes.node_weights, method="inverted_cdf")
        factors = np.clip(densities / median, 1e-6, 1)
    scales = np.column_stack([bandwidths, widths, distances[:, count - 1], extended, factors])
    scales[:, :2] *= (2 / TUNING.kernel_sharpness[is_high_dim]) ** 0.5
    # Standard spectral clustering removes no outliers, so they must stay connected.
    floor = MIN_KERNEL_VALUE if config.is_standard_spectral else 0.0
    graph = add_transpose(*compute_directed_edges(neighbors, ranks, count, scales, floor))
    if is_high_dim:
        graph = _balance_degrees(graph, np.sqrt(nodes.node_weights))
    return graph, count, "high" if is_high_dim else "low", dimension


def _choose_neighbor_count(node_count: int, dimension: float, is_high_dim: bool) -> int:
    """Return a neighbor count that grows with `node_count`, to span random sampling gaps."""
    count = (
        TUNING.high_dim_neighbor_count
        if is_high_dim
        else np.clip(1.6 * node_count ** (1 / 3), *TUNING.neighbor_count_range)
    )
    # Such gaps span ln(node_count) rows, and one disconnects a curve.
    if dimension < TUNING.curve_max_dimension:
        count = max(count, min(TUNING.curve_neighbor_factor * np.log(node_count), node_count // 30))
    return round(min(count, max(node_count // 4, 3)))


def _compute_robust_bandwidths(distances: FloatArray, dimension: float) -> FloatArray:
    """Return bandwidths from the `distances` before the first gap, for small, isolated groups."""
    gap_ratio = TUNING.distance_gap_ratio ** (
        2 / np.clip(dimension, 1.25, 2)
    )  # random gaps are wider on a curve
    is_gap = distances[:, MIN_GAP_RANK:] > gap_ratio * distances[:, MIN_GAP_RANK - 1 : -1]
    bandwidths, rows = compute_bandwidths(distances), np.flatnonzero(is_gap.any(axis=1))
    if len(rows):
        counts = MIN_GAP_RANK + is_gap[rows].argmax(axis=1)
        is_before_gap = np.arange(distances.shape[1]) < counts[:, None]
        rms = np.sqrt((np.where(is_before_gap, distances[rows], 0) ** 2).sum(axis=1) / counts)
        bandwidths[rows] = np.where(rms > 1e-100, rms, bandwidths[rows])
    return bandwidths


@kernel
def _fill_radii_before_gap(
    distances: FloatArray, first_rank: int, last_rank: int, fraction: float, out: FloatArray
) -> None:
    """Store each row's distance at `last_rank`, or before a step of `fraction` of their range.

    The extended neighbors of a small cluster lie in other clusters, and must not set its bandwidth.
    """
    for row in range(len(distances)):
        rank = first_rank
        while rank < last_rank:
            inner, outer = distances[row, rank], distances[row, rank + 1]
            if outer - inner > fraction * (inner - distances[row, 0]):
                break
            rank += 1
        out[row] = distances[row, rank] if distances[row, rank] < np.inf else 0.0


def _balance_degrees(graph: SparseGraph, factors: FloatArray) -> SparseGraph:
    """Apply Sinkhorn scaling, because hubs connect different clusters, then the node `factors`."""
    scales = np.ones(graph.shape[0])
    for _ in range(3):
        sums = compute_degrees(graph, scales)
        scales = np.sqrt(scales / np.maximum(sums, 0.05 * sums.mean() + 1e-300))
    return with_weights(graph, scale_weights(graph, scales * factors, scales * factors))


def compute_directed_edges(
    neighbors: Neighbors, ranks: IndexArray, count: int, scales: FloatArray, floor: float
) -> Edges:
    """Return the edges to the `neighbors` at `ranks`; those after the first `count` are extended.

    The columns of `scales` are each node's bandwidth, extended bandwidth, radius, extended radius
    and density factor. Kernel values below MIN_KERNEL_VALUE are replaced by `floor`.
    """
    (indices, distances), shape = neighbors, (len(scales), len(ranks))
    targets, weights = np.empty(shape, np.int32), np.empty(shape)
    parameters = count, floor, TUNING.extended_neighbor_weight, TUNING.non_mutual_edge_weight

    def fill_block(rows: slice) -> None:
        block, out = (indices[rows], distances[rows]), (targets[rows], weights[rows])
        _fill_edges(block, ranks, scales, rows.start, parameters, out)

    map_row_slices(fill_block, len(indices), 12 * len(ranks))
    return targets, weights


@kernel
def _fill_edges(
    neighbors: tuple[IndexArray, FloatArray],
    ranks: IndexArray,
    scales: FloatArray,
    first_node: int,
    parameters: tuple[int, float, float, float],
    out: Edges,
) -> None:
    (indices, distances), (targets, weights) = neighbors, out
    count, floor, extended_weight, non_mutual_weight = parameters
    for row in range(len(indices)):
        node = first_node + row
        for slot in range(len(ranks)):
            target, distance = indices[row, ranks[slot]], distances[row, ranks[slot]]
            tier = 1 if slot >= count else 0
            exponent = 2 * distance * distance / (scales[node, tier] * scales[target, tier])
            weight = np.exp(np.float32(-exponent if exponent < 50 else -50))
            if weight < MIN_KERNEL_VALUE:
                weight = floor if distance < np.inf else 0.0
            weight *= scales[node, 4] * scales[target, 4] * (extended_weight if tier else 1.0)
            is_mutual = distance <= 1.0001 * scales[target, 2 + tier]
            targets[row, slot] = target
            weights[row, slot] = weight * (1.0 if is_mutual else non_mutual_weight)


def build_multiscale_graph(points: FloatArray, count: int) -> SparseGraph:
    """Weight the r-th of `count` neighbors by about 1 / r: each doubling of r has equal weight."""
    bin_count = int(np.log(count) / np.log(MULTISCALE_RANK_RATIO)) + 2
    bounds = np.unique(np.geomspace(1, count + 1, bin_count).round()).astype(int) - 1
    ranks, near_count = (bounds[:-1] + bounds[1:] - 1) // 2, min(MULTISCALE_BANDWIDTH_COUNT, count)
    indices, distances = _find_neighbors_by_sorting(points, np.r_[:near_count, ranks])
    bandwidths = compute_bandwidths(distances[:, :near_count])
    targets = np.ascontiguousarray(indices[:, near_count:])
    exponents = distances[:, near_count:] ** 2 / (bandwidths[:, None] * bandwidths[targets])
    weights = np.diff(bounds) / (ranks + 1) * np.exp(-MULTISCALE_DECAY * np.minimum(exponents, 300))
    return add_transpose(targets, weights * (targets != np.arange(len(targets))[:, None]))


def _find_neighbors_by_sorting(points: FloatArray, ranks: IndexArray) -> Neighbors:
    """Return the neighbors at `ranks`, by sorting squared distances with the index in the low bits.

    For hundreds of neighbors this is much faster than top-k buffers, and accurate enough.
    """
    size, norms = len(points), compute_squared_norms(points).astype(np.float32)
    columns, index_mask = np.arange(size, dtype=np.uint32), np.uint32(2 ** size.bit_length() - 1)
    count = int(ranks.max()) + 1

    def sort_block(rows: slice) -> IndexArray:
        sq_distances = (-2 * points[rows]) @ points.T
        sq_distances += norms
        sq_distances += norms[rows, None]
        keys = np.abs(sq_distances, out=sq_distances).view(np.uint32)
        keys &= ~index_mask
        keys |= columns
        keys.partition(count, axis=1)
        keys[:, : count + 1].sort(axis=1)
        return keys[:, ranks + 1]

    keys = np.concatenate(map_row_slices(sort_block, size, 8 * size))
    distances = np.sqrt((keys & ~index_mask).view(np.float32), dtype=float)
    return Neighbors((keys & index_mask).astype(np.int32), distances)
