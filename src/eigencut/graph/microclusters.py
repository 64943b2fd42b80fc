"""Microclusters: k-means cells of a few rows, whose means stand for noisy high-dimensional rows.

One such row is mostly noise. A mean has far less, so even a cluster of a single cell lies apart.
"""

import numpy as np

from eigencut.config.resolved import ResolvedConfig
from eigencut.config.tuning import TUNING
from eigencut.graph.backend import select_backend
from eigencut.graph.neighbors.dimension import LOCAL_NEIGHBOR_COUNT, estimate_dimension
from eigencut.graph.neighbors.tiles import find_nearest_points
from eigencut.graph.nodes import Nodes
from eigencut.numerics.dense import compute_squared_norms, sum_by_group
from eigencut.numerics.jit import kernel
from eigencut.numerics.parallel import map_row_slices
from eigencut.numerics.sparse import CsrArrays, get_csr_arrays, get_mean_row_length, with_weights
from eigencut.numerics.types import FloatArray, IndexArray, SparseGraph

ROWS_PER_CELL, MAX_TRAINING_ROWS = 6, 2**19  # in the sample on which k-means runs
MIN_ROWS_PER_CELL = 3  # with fewer, the variances cannot be estimated
MIN_CELL_COUNT, CELLS_PER_CLUSTER_RANGE = 10_000, (4, 12)
CELL_COUNT_EXPONENT, CELL_COUNT_FACTOR = 0.7, 3.2  # a cell for 10 of 10⁵ rows, and for 20 of 10⁶
MIN_REDUCTION = 4  # rows per cell, below which microclusters save too little time
QUERY_COUNT = 500
POOLED_NEIGHBOR_COUNT = 8


def choose_cell_count(row_count: float, cluster_count: int) -> int | None:
    """Return the number of cells for `row_count` rows, or None if each row should be a node."""
    count = max(MIN_CELL_COUNT, CELL_COUNT_FACTOR * row_count**CELL_COUNT_EXPONENT)
    min_per_cluster, per_cluster = CELLS_PER_CLUSTER_RANGE
    if MIN_REDUCTION * max(count, min_per_cluster * cluster_count) >= row_count:
        return None
    max_count = min(row_count, MAX_TRAINING_ROWS) / MIN_REDUCTION
    count = min(max(count, per_cluster * cluster_count), max_count)
    return int(max(count, min_per_cluster * cluster_count))


def is_noise_dominated(sample: FloatArray) -> bool:
    """Return whether `sample` varies locally in so many directions that averaging loses nothing."""
    count = min(LOCAL_NEIGHBOR_COUNT + 1, len(sample))
    distances = find_nearest_points(sample[:QUERY_COUNT], sample, count).distances[:, 1:]
    return count > 1 and estimate_dimension(distances, local=True) > TUNING.min_noise_dimension


def fit_cells(
    points: FloatArray, count: int, config: ResolvedConfig
) -> tuple[FloatArray, IndexArray, FloatArray]:
    """Run two k-means steps from the first `count` of the shuffled `points`, the first on half.

    Return the mean, size and inertia of each cell. Nearly empty cells are dropped.
    """
    backend, means = select_backend(config.device), points[:count]
    for rows in (points[: max(len(points) // 2, count)], points):
        index, order = backend.build_index(means, config)
        nearest, distances = index.find_neighbors(rows, 1)
        cells, centers = nearest[:, 0], means[order]
        sizes = np.bincount(cells, minlength=len(centers))
        means = sum_by_group(rows, cells, len(centers)) / sizes.clip(1)[:, None].astype(rows.dtype)
        inertias = np.bincount(cells, distances[:, 0] ** 2, len(centers))
        inertias -= sizes * compute_squared_norms(means - centers)
        is_kept = MIN_REDUCTION * sizes >= len(rows) / count
        means = means[is_kept]
    return means, sizes[is_kept], inertias[is_kept].clip(0)


def estimate_variances(
    sizes: IndexArray, inertias: FloatArray, neighbors: IndexArray
) -> FloatArray:
    """Return `Nodes.variances`. A cell's own estimate is pooled with those of its `neighbors`."""
    nearest, freedoms = neighbors[:, :POOLED_NEIGHBOR_COUNT], sizes - 1.0
    pooled_inertias = inertias + inertias[nearest].mean(axis=1)
    pooled_freedoms = freedoms + freedoms[nearest].mean(axis=1)
    overall = max(inertias.sum() / freedoms.sum(), 1e-30)
    variances = (pooled_inertias + 1e-3 * overall) / (pooled_freedoms + 1e-3)
    return np.column_stack([variances, variances / sizes])


def weaken_gap_edges(graph: SparseGraph, nodes: Nodes) -> SparseGraph:
    """Weaken the edges between microclusters that lie much farther apart than adjacent ones do.

    A neighbor graph ties a cluster of a few cells firmly to others, however far away they are.
    """
    assert nodes.variances is not None
    separations, csr = np.empty(graph.nnz), get_csr_arrays(graph)
    map_row_slices(
        lambda rows: _fill_separations(
            csr, nodes.points, nodes.variances, rows.start, rows.stop, separations
        ),
        graph.shape[0],
        get_mean_row_length(graph) * nodes.points.shape[1] / 4,
    )
    has_edges = np.diff(graph.indptr) > 0
    if not has_edges.any():
        return graph
    nearest = np.minimum.reduceat(separations, graph.indptr[:-1][has_edges])
    typical = np.quantile(
        nearest, 0.5, weights=nodes.node_weights[has_edges], method="inverted_cdf"
    )
    excess = (
        separations / max(typical, TUNING.min_cell_separation) - TUNING.min_gap_separation
    ).clip(0, 15)
    return with_weights(graph, graph.data * np.exp(-TUNING.gap_decay * excess))


@kernel
def _fill_separations(
    csr: CsrArrays, means: FloatArray, variances: FloatArray, start: int, stop: int, out: FloatArray
) -> None:
    """Fill `out` with each edge's squared length less its sampling noise, over the row variance."""
    indptr, indices, _ = csr
    for node in range(start, stop):
        for edge in range(indptr[node], indptr[node + 1]):
            other, total = np.uint32(indices[edge]), np.float32(0)
            for axis in range(means.shape[1]):
                difference = np.float32(means[node, axis] - means[other, axis])
                total += difference * difference
            unbiased = total - (variances[node, 1] + variances[other, 1])
            out[edge] = unbiased / np.sqrt(variances[node, 0] * variances[other, 0])
