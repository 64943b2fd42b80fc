"""Tests of whether nodes have more cluster structure than a matched model without any."""

import numpy as np

from eigencut.config.tuning import TUNING
from eigencut.graph.neighbors.tiles import find_nearest_points
from eigencut.graph.nodes import NodeKind, Nodes
from eigencut.inputs.standardization import is_continuous
from eigencut.numerics.dense import compute_truncated_svd
from eigencut.numerics.sparse import add_transpose, extract_subgraph
from eigencut.numerics.types import BoolArray, FloatArray, Matrix, SparseGraph
from eigencut.partition.auto.profile import GraphProfile
from eigencut.partition.louvain import QuotientGraph

MIN_SAMPLE_SIZE, SAMPLE_SIZE = 100, 600
SURROGATE_COUNT, NEIGHBOR_COUNT = 3, 8
FREQUENT_FRACTION = 0.75  # of the rows; the rarer distinct rows are background
LEADING_AXES, MAX_AXES = 5, 64  # noise on many axes hides a few clusters; many overlap on few axes
MAX_ICA_AXES, ROWS_PER_ICA_AXIS, ICA_ITERATIONS = 24, 12, 15
NULL_NORM_MARGIN = 1.5  # the top singular value of noise rarely exceeds its limit by more
KNOTS = np.array([0, 1, 3, 8, 17, 32, 50, 68, 83, 92, 97, 99, 100]) / 100  # denser in the tails


def has_structure(profile: GraphProfile, mask: BoolArray, is_subgroup: bool) -> bool:
    """Return whether the nodes in `mask` differ significantly from one homogeneous cluster."""
    nodes, graph = profile.nodes, profile.quotient.graph
    if nodes.kind is NodeKind.POINTS:
        threshold = TUNING.substructure_threshold if is_subgroup else TUNING.structure_threshold
        if not is_subgroup and profile.config.has_mixed_units:
            # Without a common unit, dependence between columns is itself a sign of groups.
            sample = _draw_weighted_rows(nodes)
            is_discrete = ~np.array([is_continuous(values) for values in sample.T])
            if _are_dependent(sample[:, is_discrete]):  # no unimodal surrogate models these
                return True
            threshold = TUNING.dependence_threshold if _are_dependent(sample) else threshold
        weights = nodes.node_weights * mask
        return score_structure(nodes.points, weights, threshold, profile.config.seed) > threshold
    if nodes.kind is NodeKind.DISTANCES:  # no surrogate can be drawn without coordinates
        return not is_subgroup
    quotient = QuotientGraph.from_graph(extract_subgraph(graph, np.flatnonzero(mask)))
    null_modularity = estimate_null_modularity(quotient.graph, quotient.volumes)
    return (
        quotient.run_louvain(1).modularity > TUNING.null_modularity_ratio * null_modularity + 1e-9
    )


def _draw_weighted_rows(nodes: Nodes) -> FloatArray:
    totals = np.cumsum(nodes.node_weights)
    size = int(min(max(len(totals), totals[-1]), SAMPLE_SIZE))
    indices = np.searchsorted(totals, (np.arange(size) + 0.5) * totals[-1] / size)
    return nodes.points[indices].astype(float)


def _are_dependent(sample: FloatArray) -> bool:
    """Return whether the columns correlate more than independent ones (Marchenko-Pastur)."""
    standardized = (sample - sample.mean(axis=0)) / sample.std(axis=0).clip(1e-30)
    null_norm = len(sample) ** 0.5 + sample.shape[1] ** 0.5 + NULL_NORM_MARGIN
    return bool(np.linalg.norm(standardized, 2) > null_norm)


def estimate_null_modularity(graph: SparseGraph, volumes: FloatArray) -> float:
    """Return the modularity of a random graph with the same variance of normalized weights.

    The formula is fitted to random graphs of mean degree 2 to 50, and lies slightly above them.
    """
    inverse, rows = 1 / np.maximum(volumes, 1e-300), slice(None, None, graph.nnz // 10**5 + 1)
    squares = inverse[rows] * (graph[rows].power(2) @ inverse)
    variance = max(np.average(squares, weights=volumes[rows] + 1e-300) - 1 / len(volumes), 0)
    return float(0.93 * variance**0.5 * (1 + variance) * max(1 - 1.2 / len(volumes) ** 0.5, 0))


def score_structure(points: Matrix, weights: FloatArray, threshold: float, seed: int) -> float:
    """Score how much more clustered a sample of `points` is than its unimodal surrogates.

    A surrogate has the sample's covariance, tails and independent components, each made unimodal.
    Without clusters the score is about 0 ± 0.7. One far from `threshold` takes a single surrogate.
    """
    rng = np.random.default_rng(seed)
    sample = _draw_principal_scores(points, weights, rng)
    if len(sample) <= 2 * NEIGHBOR_COUNT or not sample.size:
        return 0.0
    stds = sample.std(axis=0)
    whitened, observed = sample / stds, _measure_clustering(sample)
    radii = np.sort(np.linalg.norm(whitened, axis=1))
    axis_count = min(len(stds), MAX_ICA_AXES, len(sample) // ROWS_PER_ICA_AXIS + 2)
    rotation = np.eye(len(stds))
    rotation[:axis_count, :axis_count] = _run_fast_ica(whitened[:, :axis_count])
    sources, scores = _make_unimodal(whitened @ rotation), []
    for _ in range(SURROGATE_COUNT):
        surrogate = rng.permuted(sources, axis=0) @ rotation.T
        for _ in range(2):  # each of these two corrections slightly disturbs the other
            norms = np.linalg.norm(surrogate, axis=1).clip(1e-30)
            surrogate *= (radii[norms.argsort().argsort()] / norms)[:, None]
            surrogate -= surrogate.mean(axis=0)
            surrogate = _orthonormalize_columns(surrogate) * len(sample) ** 0.5
        scores.append((observed - _measure_clustering(surrogate * stds)) * len(sample) ** 0.5)
        if abs(scores[0] - threshold) > threshold:
            break
    return float(np.mean(scores))


def _draw_principal_scores(
    points: Matrix, weights: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Return a sample of the frequent rows on its principal axes, without constant ones."""
    descending = np.sort(weights)[::-1]
    rank = int(np.searchsorted(np.cumsum(descending), FREQUENT_FRACTION * weights.sum()))
    rank = min(max(rank, MIN_SAMPLE_SIZE), int(np.count_nonzero(weights)) - 1)
    rows = points[rng.permutation(np.flatnonzero(weights >= descending[rank]))[:SAMPLE_SIZE]]
    sample = (rows if isinstance(rows, np.ndarray) else rows.toarray()).astype(float)
    if len(sample) < 2:
        return sample
    if descending[rank] > 1:  # repeated rows lie on a grid, which is no structure
        spacings = np.diff(np.sort(sample, axis=0), axis=0)
        steps = np.where(spacings > 0, spacings, spacings.max(axis=0)).min(axis=0)
        sample += steps * rng.random(sample.shape)
    sample = (sample - sample.mean(axis=0)).astype(np.float32)
    scores = sample @ compute_truncated_svd(sample, min(MAX_AXES, len(sample) - 1), 2, 0)[0]
    stds = scores.std(axis=0, dtype=float)
    return scores[:, stds > 1e-4 * stds.max()].astype(float)


def _run_fast_ica(whitened: FloatArray) -> FloatArray:
    """Return the rotation to independent components, by Hyvärinen's two-term negentropy."""
    rotation: FloatArray = np.eye(whitened.shape[1])
    whitened = whitened.astype(np.float32)
    for _ in range(ICA_ITERATIONS):
        sources = whitened @ rotation.astype(np.float32)
        squares = sources * sources
        bell = np.exp(-squares / 2)
        odd = sources * bell
        # The weights of the approximation, times each contrast's deviation from a Gaussian.
        skew, peak = 7.41 * odd.mean(axis=0), 33.67 * (bell.mean(axis=0) - 0.5**0.5)
        slopes = skew * (1 - squares) * bell - peak * odd
        curvatures = (skew * (squares - 3) * odd + peak * (squares - 1) * bell).mean(axis=0)
        # The SVD gives a rotation even if the update is singular, as for two distinct rows.
        left, _, right = np.linalg.svd(whitened.T @ slopes / len(sources) - rotation * curvatures)
        rotation = left @ right
    return rotation


def _orthonormalize_columns(matrix: FloatArray) -> FloatArray:
    """Return the nearest matrix with orthonormal columns."""
    values, vectors = np.linalg.eigh(matrix.T @ matrix)
    return matrix @ (vectors / np.sqrt(values.clip(1e-14 * values[-1] + 1e-300)) @ vectors.T)


def _make_unimodal(sample: FloatArray) -> FloatArray:
    """Reorder each column's quantile spacings to increase away from the smallest; standardize."""
    knots = np.unique(np.round((len(sample) - 1) * KNOTS)).astype(int)
    slopes = np.diff(np.sort(sample, axis=0)[knots], axis=0) / np.diff(knots)[:, None]
    spacings = np.repeat(slopes, np.diff(knots), axis=0)
    is_below_mode = np.arange(len(sample) - 1)[:, None] < spacings.argmin(axis=0)
    spacings = abs(np.sort(np.where(is_below_mode, -spacings, spacings), axis=0))
    values = np.vstack([np.zeros(sample.shape[1]), spacings.cumsum(axis=0)])
    return (values - values.mean(axis=0)) / values.std(axis=0).clip(1e-30)


def _measure_clustering(sample: FloatArray) -> float:
    """Add up measures that clusters raise, for a centered `sample` on its principal axes.

    They are the variance fraction that the best split of the first axis explains, the modularity of
    the neighbor graph on the leading and on all axes, and the negated log distance to neighbors.
    """
    sums, left_sizes = np.cumsum(np.sort(sample[:, 0]))[:-1], np.arange(1, len(sample))
    total = (sums**2 / left_sizes / left_sizes[::-1]).max() / sample[:, 0].var()
    for axis_count in (LEADING_AXES, MAX_AXES):
        points = np.ascontiguousarray(sample[:, :axis_count], np.float32)
        neighbors, distances = find_nearest_points(points, points, NEIGHBOR_COUNT + 1)
        neighbors = np.ascontiguousarray(neighbors[:, 1:])
        graph = add_transpose(neighbors, np.ones(neighbors.shape))
        total += QuotientGraph.from_graph(graph).run_louvain(1).modularity
    return float(total - np.log(distances[:, NEIGHBOR_COUNT // 2] + 1e-9).mean())
