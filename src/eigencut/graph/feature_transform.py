"""Centering, scaling, whitening and PCA of the rows before the neighbor search."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from eigencut.config import resolved
from eigencut.config.resolved import ResolvedConfig
from eigencut.config.tuning import TUNING
from eigencut.errors import Message, format_option
from eigencut.graph.neighbors.brute_force import Metric
from eigencut.graph.neighbors.tiles import find_nearest_points
from eigencut.inputs.standardization import compute_column_stds
from eigencut.numerics.dense import (
    MATMUL_SPEEDUP,
    compute_squared_norms,
    compute_truncated_svd,
    multiply_matrices,
    normalize_rows,
)
from eigencut.numerics.device import to_host
from eigencut.numerics.parallel import map_row_slices
from eigencut.numerics.types import FloatArray, Matrix

RANK_TOLERANCE = 1e-12  # relative variance below which a direction holds only rounding errors
FIT_SAMPLE_SIZE = 3000  # rows from which the center, scale and axes are estimated
RESIDUAL_SAMPLE_SIZE = 1000  # rows whose neighbors test whether the projection loses structure
INTERMEDIATE_AXIS_COUNT, EXTENDED_AXIS_COUNT = 128, 192
MAX_UNPROJECTED_VALUES = 20_000_000
MAX_COORDINATE = 1e15  # its square still fits in float32


class Whitening(NamedTuple):
    """The map (x / deviations) · matrix, which makes "seuclidean" or "mahalanobis" Euclidean."""

    deviations: FloatArray
    matrix: FloatArray | None  # the inverse square root of the correlation matrix

    @classmethod
    def fit(cls, rows: Any, metric: Metric) -> Self | None:
        """Use the sample variance or covariance, as MATLAB and SciPy do. None for other metrics.

        A direction of zero variance is not scaled, and contributes to no distance.
        """
        if metric not in resolved.WHITENED_METRICS:
            return None
        require_dense(rows := to_host(rows), metric)
        row_count, column_count = rows.shape
        deviations = compute_column_stds(rows) * np.sqrt(row_count / max(row_count - 1, 1))
        deviations[deviations == 0] = 1
        if metric == "seuclidean":
            return cls(deviations, None)
        if row_count <= column_count:
            message = (
                t"{format_option('metric', metric)} requires more rows than columns, but the shape "
                t"is {rows.shape}. Use fewer columns or {format_option('metric', 'seuclidean')}."
            )
            raise ValueError(Message(message))
        scores = (rows - rows[0].astype(float)) / deviations
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(scores, rowvar=False)))
        variances[variances <= RANK_TOLERANCE * variances[-1]] = 1
        return cls(deviations, axes / np.sqrt(variances) @ axes.T)

    def whiten_rows(self, rows: FloatArray) -> FloatArray:
        """Return a whitened copy of `rows`."""
        scores = rows / self.deviations
        return scores if self.matrix is None else scores @ self.matrix

    def restore_rows(self, points: FloatArray) -> FloatArray:
        """Map whitened `points` back to input units."""
        scores = points if self.matrix is None else points @ np.linalg.pinv(self.matrix)
        return scores * self.deviations


@dataclass(frozen=True)
class FeatureTransform:
    """The map (x - center) / scale · axes, after normalizing x if the metric is spherical.

    If `whitening` is set, it replaces the projection onto `axes`.
    """

    center: FloatArray
    scale: float
    axes: FloatArray | None
    metric: Metric
    is_float32: bool
    is_sparse: bool
    whitening: Whitening | None = None

    @classmethod
    def fit(
        cls, sample: Any, config: ResolvedConfig, rows: Matrix | None = None, row_count: int = 0
    ) -> Self:
        """Estimate the transform from `sample`, and the whitening from all `rows` if given.

        `row_count` is the size of the input, if that is more than `rows`.
        """
        sample, dim, metric = to_host(sample), sample.shape[1], config.metric
        is_sparse, center = sparse.issparse(sample), np.zeros(dim)
        if metric not in resolved.EUCLIDEAN_METRICS and (
            config.exact or metric not in resolved.NORM_ORDERS
        ):
            return cls(center, 1.0, None, metric, False, is_sparse)
        whitening = Whitening.fit(sample if rows is None else rows, metric)
        sample = _normalize_for_metric(sample, metric)
        is_float32 = not config.exact and dim > resolved.KD_TREE_MAX_DIMENSIONS
        subset = sample[:: sample.shape[0] // 255 + 1]
        if is_sparse:
            sizes = abs(subset.data)
        else:  # medians, so that outliers do not determine the scale
            median = np.sort(subset, axis=0)[len(subset) // 2].astype(float)
            centered = subset - median
            sizes = abs(whitening.whiten_rows(centered) if whitening else centered).max(axis=1)
            center = median if is_float32 or whitening else center
        # Division by a power of two is exact.
        scale = 2.0 ** np.round(np.log2(np.median(sizes[sizes > 0]))) if sizes.any() else 1.0
        stays_sparse = is_sparse and dim > resolved.PROJECTED_DIMENSIONS
        transform = cls(center, float(scale), None, metric, is_float32, stays_sparse, whitening)
        if config.dimensions is None:
            return transform
        points = replace(transform, metric="euclidean").transform_rows(sample)
        axes, is_sufficient = _fit_principal_axes(points, config.dimensions, config.seed)
        if not is_sufficient:  # as with many clusters that each have their own direction
            # Axes fitted to a sample lose its rarest clusters, so project only to save real time.
            row_count = row_count or (sample if rows is None else rows).shape[0]
            is_small = row_count * dim <= MAX_UNPROJECTED_VALUES
            if (dim <= EXTENDED_AXIS_COUNT or is_small) and not is_sparse:
                return transform
            for count in (INTERMEDIATE_AXIS_COUNT, EXTENDED_AXIS_COUNT):
                axes, is_sufficient = _fit_principal_axes(points, count, config.seed)
                if is_sufficient:
                    break
        return replace(transform, axes=axes, is_sparse=False)

    @property
    def is_spherical(self) -> bool:
        """Whether the metric depends only on the directions of the rows."""
        return self.metric in resolved.SPHERICAL_METRICS

    def transform_rows(self, rows: Any) -> Any:
        """Return a transformed copy of dense or sparse `rows`, which is sparse if `is_sparse`."""
        rows = to_host(rows)
        if self.is_sparse:
            rows = sparse.csr_array(rows, dtype=float)
            return _normalize_for_metric(rows, self.metric) / self.scale
        dim = rows.shape[1] if self.axes is None else self.axes.shape[1]
        points = np.empty((rows.shape[0], dim), np.float32 if self.is_float32 else float)
        # Converting float32 rows to float64 gains nothing, unless they are close to overflow.
        stays_float32 = self.is_float32 and rows.dtype == np.float32 and 1e-15 < self.scale < 1e15
        center = self.center.astype(np.float32 if stays_float32 else float)

        def transform_block(span: slice) -> None:
            block = _normalize_for_metric(rows[span], self.metric)
            if sparse.issparse(block) and self.axes is not None:
                block = (block / self.scale).astype(np.float32)
                points[span] = block @ self.axes - (self.center / self.scale) @ self.axes
                return
            block = (block.toarray() if sparse.issparse(block) else block) - center
            block = self.whitening.whiten_rows(block) if self.whitening else block
            block *= 1 / self.scale
            np.clip(block, -MAX_COORDINATE, MAX_COORDINATE, out=block)
            block = block.astype(points.dtype, copy=False)
            points[span] = block if self.axes is None else block @ self.axes

        value_cost = 8 if self.axes is None else dim / MATMUL_SPEEDUP
        map_row_slices(
            transform_block, len(points), rows.size / max(len(points), 1) * value_cost, 64
        )
        return points

    def restore_units(self, points: Any) -> Any:
        """Return `points` in input units: the rows, or their principal components if projected."""
        scaled = points * self.scale if self.is_sparse else points.astype(float) * self.scale
        scaled = self.whitening.restore_rows(scaled) if self.whitening else scaled
        return scaled if self.is_sparse or self.axes is not None else scaled + self.center

    def restore_distances(self, distances: FloatArray) -> FloatArray:
        """Convert `distances` between transformed points to distances under `metric`."""
        scaled = distances * self.scale
        if self.is_spherical:
            return scaled**2 / 2
        return scaled**2 if self.metric == "sqeuclidean" else scaled


def rank_within_rows(rows: Any) -> FloatArray:
    """Rank the values of each row, for the "spearman" metric. Ties receive their mean rank."""
    from scipy.stats import rankdata

    require_dense(rows, "spearman")
    return rankdata(rows, axis=1).astype(float, copy=False)


def require_dense(rows: Matrix, metric: Metric) -> None:
    """Raise ValueError if `rows` is sparse, which `metric` does not support."""
    if sparse.issparse(rows):
        option = format_option("metric", metric)
        raise ValueError(Message(t"{option} does not support sparse input. Pass data.toarray()."))


def _normalize_for_metric(rows: Any, metric: Metric) -> Any:
    """Scale `rows` to unit norm if `metric` is spherical, centering them first for correlations."""
    if metric not in resolved.SPHERICAL_METRICS:
        return rows
    if isinstance(rows, np.ndarray):
        rows = rank_within_rows(rows) if metric == "spearman" else rows.astype(float)
        if metric != "cosine":
            rows -= rows[:, :1]  # so that a constant row becomes exactly zero
            rows -= rows.mean(axis=1, keepdims=True)
        return normalize_rows(rows)
    if metric != "cosine":
        require_dense(rows, metric)
    norms = np.sqrt(rows.power(2).sum(axis=1))
    return sparse.diags_array(1 / np.where(norms > 0, norms, 1), format="csr") @ rows


def _fit_principal_axes(sample: Any, count: int, seed: int) -> tuple[FloatArray, bool]:
    """Return `count` principal axes of `sample`, with outliers clipped, and whether they suffice.

    They do if they explain most of the variance, or dominate a residual that is noise.
    """
    if is_dense := isinstance(sample, np.ndarray):
        norms = np.sqrt(compute_squared_norms(sample))
        max_norm = 3 * np.median(norms) or 1.0
        sample = sample * (max_norm / np.maximum(norms, max_norm))[:, None]
        sample -= sample.mean(axis=0)
    axes, singular_values = compute_truncated_svd(sample, count, 2, seed)
    variances = singular_values.astype(float) ** 2
    if variances.sum() >= TUNING.min_explained_variance * (sample * sample).sum(dtype=float):
        return axes, True
    is_dominated = is_dense and variances[0] > 2 * variances[-1]
    return axes, is_dominated and _is_residual_noise(sample.astype(np.float32, copy=False), axes)


def _is_residual_noise(sample: FloatArray, axes: FloatArray) -> bool:
    """Return whether nearest neighbors in the projection on `axes` have uncorrelated residuals."""
    scores = multiply_matrices(sample, axes)
    queries = np.arange(0, len(sample), len(sample) // RESIDUAL_SAMPLE_SIZE + 1)
    pairs = queries, find_nearest_points(scores[queries], scores, 2).indices[:, -1]
    left, right = (
        normalize_rows(sample[rows] - multiply_matrices(scores[rows], axes.T)) for rows in pairs
    )
    cosines = (left * right).sum(axis=1)
    return bool(cosines.mean() <= 3 * cosines.std() / len(queries) ** 0.5)
