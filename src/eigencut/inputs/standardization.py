"""Column standardization for the `scale` option."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from eigencut.numerics.types import Array, FloatArray, Matrix

MAX_DISCRETE_VALUES = 12  # as on a rating scale or in a column of months
MAX_MODE_FRACTION = 0.18  # of the rows, that one value of a continuous column may have


def compute_column_means(points: Matrix, weights: FloatArray | None = None) -> FloatArray:
    """Return the weighted mean of each column of `points`, ignoring NaN."""
    if sparse.issparse(points):
        return points.mean(axis=0) if weights is None else weights @ points / weights.sum()
    if weights is None:
        return np.nanmean(points, axis=0, dtype=float)
    return weights @ np.nan_to_num(points) / (weights @ ~np.isnan(points)).clip(1e-300)


def compute_column_stds(points: Matrix, weights: FloatArray | None = None) -> FloatArray:
    """Return each column's weighted standard deviation, ignoring NaN; exactly 0 if constant."""
    mean = compute_column_means(points, weights)
    if sparse.issparse(points):
        stds = np.sqrt(np.maximum(compute_column_means(points.power(2), weights) - mean**2, 0))
        return np.where(stds < 1e-6 * abs(mean), 0, stds)
    included_rows = points if weights is None else points[weights > 0]
    is_constant = np.nanmin(included_rows, axis=0) == np.nanmax(included_rows, axis=0)
    return np.where(is_constant, 0, np.sqrt(compute_column_means((points - mean) ** 2, weights)))


@dataclass(frozen=True)
class Standardizer:
    """The affine map from a row x to (x - offset) / scale."""

    scale: FloatArray
    offset: FloatArray | float = 0.0  # 0 except for tables, since centering destroys sparsity

    feature_names = None

    @classmethod
    def fit(cls, points: Matrix, mode: bool | str, weights: Array | None = None) -> Self | None:
        """Fit to unit variance. If `mode` is "auto", return None unless column units differ."""
        if mode == "auto":
            from eigencut.inputs.tables.selection import has_mixed_units

            # Sparse columns are assumed to be counts in one unit.
            if sparse.issparse(points) or not has_mixed_units(1.0 * points, [""] * points.shape[1]):
                return None
        stds = compute_column_stds(points, weights)
        return cls(np.where(stds > 0, stds, 1))

    def encode_rows(self, points: Any) -> Any:
        """Return a standardized copy of `points`; dense float32 input stays float32."""
        if sparse.issparse(points):
            return points @ sparse.diags_array(1 / self.scale, format="csr")
        scaled = points.astype(np.float32 if points.dtype == np.float32 else float)
        scaled -= self.offset
        scaled /= self.scale
        return scaled

    def inverse_transform(self, points: FloatArray) -> FloatArray:
        """Map standardized `points` back to the input's units."""
        return points * self.scale + self.offset


def is_continuous(values: FloatArray) -> bool:
    """Return whether `values` have many distinct ones, and none as frequent as a default of 0."""
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    return bool(
        len(counts) > MAX_DISCRETE_VALUES and counts.max() < MAX_MODE_FRACTION * counts.sum()
    )
