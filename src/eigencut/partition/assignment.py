"""Label assignment from a spectral embedding: k-means, column-pivoted QR and discretization."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from eigencut.config.resolved import ResolvedConfig
from eigencut.errors import Message, format_option
from eigencut.graph.neighbors.tiles import assign_to_centers, find_nearest_points
from eigencut.numerics.dense import (
    compute_squared_norms,
    multiply_matrices,
    normalize_rows,
    sum_by_group,
)
from eigencut.numerics.jit import kernel
from eigencut.numerics.parallel import map_row_slices
from eigencut.numerics.types import FloatArray, IndexArray

SAMPLES_PER_CLUSTER, MIN_SAMPLE_SIZE = 60, 2000
SKETCH_DIMENSIONS = 48
SPLIT_GAIN = 0.5  # fraction of a cluster's inertia that a second center is expected to remove


class KMeansRun(NamedTuple):
    """Labels, centers, and each cluster's sum of squared distances to its center."""

    labels: IndexArray
    centers: FloatArray
    inertias: FloatArray


def run_kmeans(
    rows: FloatArray, k: int, seed: int, n_init: int = 1, *, converge: bool = False
) -> IndexArray:
    """Return `k` clusters, non-empty if `k` rows differ, by the best of `n_init` runs on a sample.

    The first run is seeded by farthest-first traversal, the others by k-means++. With `converge`,
    Lloyd's algorithm runs to convergence, and finally on all rows.
    """
    rng = np.random.default_rng(seed)
    sample, size = rows, max(MIN_SAMPLE_SIZE, SAMPLES_PER_CLUSTER * k)
    if len(rows) > 2 * size:
        # A random sample can miss a small, distant cluster, but the column extremes include it.
        sample = rows[np.union1d(rng.integers(len(rows), size=size), find_extreme_rows(rows))]
    sketch = sample = np.ascontiguousarray(sample, np.float32)
    if sample.shape[1] > 2 * SKETCH_DIMENSIONS:  # a random projection suffices for seeding
        sketch = multiply_matrices(
            sample, rng.standard_normal((sample.shape[1], SKETCH_DIMENSIONS))
        )
    columns, runs = np.ascontiguousarray(sketch.T), []
    for run_index in range(n_init):
        draws = rng.random((k, 2 + int(np.log(k)))) if run_index else np.empty((k, 0))
        seeds = np.empty(k, np.int64)
        _select_seeds(columns, draws, seeds, np.empty((3, len(sample)), np.float32))
        runs.append(run_lloyd(sample, sample[seeds], converge))
        if is_optimal := _is_well_separated(runs[-1], converge):
            break
    best = min(runs, key=lambda run: run.inertias.sum())
    labels, centers, _ = best if is_optimal else _move_redundant_centers(sample, best, converge)
    if sample.shape == rows.shape:
        return labels
    rows = rows.astype(np.float32, copy=False)
    if (
        not converge
        and np.bincount(labels := assign_to_centers(rows, centers)[0], minlength=k).all()
    ):
        return labels
    return run_lloyd(rows, centers, converge).labels


def _move_redundant_centers(rows: FloatArray, run: KMeansRun, converge: bool) -> KMeansRun:
    """Move the most redundant center into the highest-inertia cluster, while inertia decreases.

    With many clusters, most seedings leave two centers in one cluster and one between two others.
    """
    k = len(run.centers)
    for _ in range(k - 2):
        indices, distances = find_nearest_points(rows, run.centers, 2)
        inertias, fallbacks = (np.bincount(indices[:, 0], column**2, k) for column in distances.T)
        redundant = (fallbacks - inertias).argmin()
        target = np.where(np.arange(k) == redundant, -1, inertias).argmax()
        if fallbacks[redundant] - inertias[redundant] >= SPLIT_GAIN * inertias[target]:
            break
        members, centers = np.flatnonzero(indices[:, 0] == target), run.centers.copy()
        centers[redundant] = rows[members[distances[members, 0].argsort()[len(members) * 3 // 4]]]
        if (candidate := run_lloyd(rows, centers, converge)).inertias.sum() >= run.inertias.sum():
            break
        run = candidate
    return run


def _is_well_separated(run: KMeansRun, converge: bool) -> bool:
    """Return whether the clusters are so tight relative to their distances that no restart wins."""
    sizes = np.bincount(run.labels)
    # The optimum may merge a small cluster into another, which only matters with `converge`.
    variance = run.inertias.sum() / sizes.min() if converge else (run.inertias / sizes).max()
    norms = compute_squared_norms(centers := run.centers - run.centers[0])
    squared_distances = norms + norms[:, None] - 2 * centers @ centers.T
    np.fill_diagonal(squared_distances, np.inf)
    return bool(variance < 0.06 * squared_distances.min())


def find_extreme_rows(rows: FloatArray) -> IndexArray:
    """Return, for each column, the index of the row with the largest absolute value."""
    columns, cost = np.arange(rows.shape[1]), 4 * rows.shape[1]
    maxima = map_row_slices(lambda block: block.start + abs(rows[block]).argmax(0), len(rows), cost)
    return np.array(maxima)[abs(rows[maxima, columns]).argmax(axis=0), columns]


def run_lloyd(rows: FloatArray, centers: FloatArray, converge: bool) -> KMeansRun:
    """Run Lloyd's algorithm from `centers`. An empty cluster takes the farthest row."""
    k, labels = len(centers), np.full(len(rows), -1, np.int32)
    for _ in range(100 if converge else 10):
        previous, (labels, squared_distances) = labels, assign_to_centers(rows, centers)
        sizes = np.bincount(labels, minlength=k)
        for empty in (sizes == 0).nonzero()[0]:
            farthest = np.where(sizes[labels] > 1, squared_distances, -1).argmax()
            sizes[labels[farthest]] -= 1
            labels[farthest], sizes[empty] = empty, 1
        if np.count_nonzero(previous != labels) <= (0 if converge else 0.003 * len(rows)):
            break
        centers = sum_by_group(rows, labels, k) / sizes[:, None]
    return KMeansRun(labels, centers, np.bincount(labels, squared_distances, k))


@kernel
def _select_seeds(
    columns: FloatArray, draws: FloatArray, seeds: IndexArray, scratch: FloatArray
) -> None:
    """Fill `seeds` by greedy k-means++ with a trial per draw or, without draws, farthest-first."""
    row_count = columns.shape[1]
    distances, trial, best = scratch[0], scratch[1], scratch[2]  # squared, to the nearest seed
    for row in range(row_count):
        distances[row] = 1e30
    for index in range(len(seeds)):
        total, farthest, min_cost = 0.0, 0, np.inf
        for row in range(row_count):
            total += distances[row]
            farthest = row if distances[row] > distances[farthest] else farthest
        for attempt in range(max(1, draws.shape[1])):
            candidate = farthest
            if draws.shape[1]:
                candidate, remainder = 0, draws[index, attempt] * total - distances[0]
                while remainder > 0 and candidate < row_count - 1:
                    candidate += 1
                    remainder -= distances[candidate]
            for row in range(row_count):
                trial[row] = 0
            for axis in range(len(columns)):
                origin = columns[axis, candidate]
                for row in range(row_count):
                    trial[row] += (columns[axis, row] - origin) ** 2
            cost = np.float32(0)
            for row in range(row_count):
                trial[row] = trial[row] if trial[row] < distances[row] else distances[row]
                cost += trial[row]
            if cost < min_cost:
                min_cost, seeds[index], best, trial = float(cost), candidate, trial, best
        distances, best = best, distances


def assign_by_qr(embedding: FloatArray) -> IndexArray:
    """Label the rows of `embedding` by column-pivoted QR (Damle, Minden and Ying)."""
    pivots = linalg.qr(embedding.T, mode="r", pivoting=True, check_finite=False)[1]
    left, _, right = linalg.svd(embedding[pivots[: embedding.shape[1]]].T)
    return abs(multiply_matrices(embedding, left @ right)).argmax(axis=1)


def discretize_embedding(embedding: FloatArray) -> IndexArray:
    """Label the rows by alternating nearest indicators and Procrustes rotation (Yu and Shi)."""
    rows = normalize_rows(embedding / np.maximum(np.linalg.norm(embedding, axis=0), 1e-300))
    labels = assign_by_qr(rows)
    for _ in range(30):
        left, _, right = linalg.svd(sum_by_group(rows, labels, rows.shape[1]).T)
        previous, labels = labels, multiply_matrices(rows, left @ right).argmax(axis=1)
        if (previous == labels).all():
            break
    return labels


def assign_labels(embedding: FloatArray, cluster_count: int, config: ResolvedConfig) -> IndexArray:
    """Divide the rows of `embedding` into exactly `cluster_count` by `config.assign_labels`."""
    if cluster_count == 1:
        return np.zeros(len(embedding), np.int32)
    embedding = embedding / max(float(abs(embedding).max()), 1e-300)
    if (method := config.assign_labels) in ("auto", "kmeans"):
        converge = config.is_standard_spectral or method == "kmeans"
        return run_kmeans(embedding, cluster_count, config.seed, config.n_init, converge=converge)
    if embedding.shape[1] < cluster_count:
        message = Message(
            t"{format_option('assign_labels', method)} requires one eigenvector per cluster. "
            t"Increase {format_option('n_components')} to {cluster_count}, "
            t"or set {format_option('assign_labels', 'kmeans')}."
        )
        raise ValueError(message)
    assign = assign_by_qr if method == "cluster_qr" else discretize_embedding
    labels = assign(np.ascontiguousarray(embedding[:, :cluster_count]))
    for empty in np.setdiff1d(np.arange(cluster_count), labels):
        errors = compute_squared_norms(
            embedding - compute_centroids(embedding, labels, cluster_count)[labels]
        )
        labels[np.where(np.bincount(labels)[labels] > 1, errors, -1).argmax()] = empty
    return labels.astype(np.int32)


def compute_centroids(
    rows: FloatArray, labels: IndexArray, cluster_count: int, weights: FloatArray | None = None
) -> FloatArray:
    """Return the weighted mean of each cluster's `rows`."""
    totals = np.bincount(labels, weights, cluster_count)
    return sum_by_group(rows, labels, cluster_count, weights) / np.where(totals, totals, 1)[:, None]


def relabel_consecutive(labels: IndexArray) -> IndexArray:
    """Renumber the values that occur in `labels` as 0, 1, 2, ..., preserving their order."""
    return (np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - 1)[labels]


def compute_majority_vote(votes: IndexArray, weights: FloatArray) -> IndexArray:
    """Return the label with the largest total weight in each row of `votes`; the first of ties."""
    totals = np.einsum("ijk,ik->ij", votes[:, :, None] == votes[:, None], weights)
    return votes[np.arange(len(votes)), totals.argmax(axis=1)]
