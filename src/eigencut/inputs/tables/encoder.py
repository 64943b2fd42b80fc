"""The fitted, invertible map from table cells to points, and its per-column transforms.

The order is: log transform, standardization, jitter, soft clipping, imputation and weighting.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eigencut.errors import emit_warning
from eigencut.inputs.standardization import Standardizer
from eigencut.inputs.tables.columns import expand_columns, format_names, match_fitted_names
from eigencut.inputs.tables.fields import Field
from eigencut.inputs.tables.imputation import CoordinateLayout, HotDeckImputer, describe_missing
from eigencut.inputs.tables.number_formats import get_recorded_formats
from eigencut.numerics.jit import kernel
from eigencut.numerics.parallel import map_row_slices
from eigencut.numerics.types import BoolArray, FloatArray, IndexArray

MIN_SLICE_ROWS = 1000  # which amortize the cost of slicing each column
_CLIP_LIMIT = 4  # standard deviations; one in 16,000 normal values lies beyond
_MIN_DENSE_VALUES = 8  # distinct values within one standard deviation that are not outliers
_MIN_SKEWNESS = 0.2  # Kelly's skewness of a log-normal distribution with moment skewness 1
_MIN_TAIL_RATIO = 0.5  # (q99 - q90) / (q90 - q50): 0.2 if uniform, 0.8 if normal
_KNEE_QUANTILE = 0.05  # of the positive values; the log transform is linear below it
_MAX_CLIP_ITERATIONS = 30  # most columns converge within five
_MAX_JITTER_STEP = 1.5  # standard deviations; a larger step would add a fifth to the variance
_JITTER_FREQUENCY = 1000  # periods per standard deviation, so that close rows get unrelated jitter


class RobustScale(NamedTuple):
    """The parameters that standardize one numeric variable."""

    knee: float  # if positive, x first becomes asinh(x / knee), a log transform defined at 0
    offset: float
    scale: float
    low: float = -_CLIP_LIMIT  # standard scores outside [low, high] are soft-clipped
    high: float = _CLIP_LIMIT


class ColumnTransform(NamedTuple):
    """The parameters of ``scale="auto"``, one entry per variable. The names are saved keys."""

    knees: FloatArray  # see `RobustScale`
    limits: FloatArray  # shape (2, variables): lower and upper soft-clipping limits
    steps: FloatArray  # jitter widths in input units; 0 for no jitter
    weights: FloatArray


@dataclass(frozen=True)
class TableEncoder:
    """Encodes new rows exactly as the fitted table was encoded."""

    fields: tuple[Field, ...]  # the feature columns, in coordinate order
    donors: FloatArray  # shape (m, len(fields)): parsed rows from which missing values are imputed
    missing: tuple[str, ...] = ()  # extra missing markers, from ``frame.attrs["missing"]``
    scaler: Standardizer | None = None
    transform: ColumnTransform | None = None

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """The names of the fields."""
        return tuple(field.name for field in self.fields)

    @cached_property
    def layout(self) -> CoordinateLayout:
        """The index maps between fields, variables and coordinates."""
        return CoordinateLayout(self.fields)

    def select_fields(self, mask: BoolArray) -> TableEncoder:
        """Return an encoder of the fields in `mask`, without scaling."""
        return TableEncoder(tuple(compress(self.fields, mask)), self.donors[:, mask], self.missing)

    def encode_rows(
        self, data: pd.DataFrame | ArrayLike, first_row: int | None = None
    ) -> FloatArray:
        """Return points for a DataFrame, matched by name, or an array of the features in order.

        A chunk passes its `first_row`, which suppresses the warning about missing values.
        """
        frame = data if isinstance(data, pd.DataFrame) else self._to_frame(data)
        columns, read_formats = expand_columns(frame), get_recorded_formats(frame)
        names = match_fitted_names(self.feature_names, list(columns))
        values = [
            field.parse_column(columns[name], self.missing, first_row or 0, read_formats.get(name))
            for field, name in zip(self.fields, names, strict=True)
        ]
        if first_row is None and (note := describe_missing(values, self.feature_names)):
            emit_warning(note)
        return self.encode_values(values)

    def encode_values(self, values: Sequence[FloatArray]) -> FloatArray:
        """Return one finite point per row, given the parsed `values` of each field."""
        dtype = np.result_type(*{column.dtype for column in values})
        if self.transform and self.layout.is_category.any():
            dtype = np.dtype(np.float32)  # one-hot points are wide, and their entries are near 1
        points = np.empty((len(values[0]), self.layout.coordinate_count), dtype)
        weights, center = self._weights, self._center

        def encode_slice(rows: slice) -> None:
            scores = self.standardize_values(stack_rows(values, rows))
            if np.isnan(scores).any():
                self._imputer.fill_missing(scores)
            self.layout.write_points(scores, center, weights, points[rows])

        map_row_slices(encode_slice, len(points), 8 * len(values), MIN_SLICE_ROWS)
        return points

    def standardize_values(self, values: FloatArray) -> FloatArray:
        """Return the unweighted standard score of each variable for rows of `values`. NaN stays."""
        scores = self.layout.to_variables(values)
        if self.transform:
            logged = self.transform.knees.nonzero()[0]
            scores[:, logged] = np.arcsinh(scores[:, logged] / self.transform.knees[logged])
        if self.scaler:
            scores = self.scaler.encode_rows(scores)
        if self.scaler and self.transform:
            _add_jitter(scores, self.transform.steps / self.scaler.scale)
            _apply_soft_clip(scores, self.transform.limits, np.log1p)
        return scores

    def decode_points(self, points: FloatArray, approximate: bool = False) -> FloatArray:
        """Map `points` back to input units, with one column per field or category level.

        Soft clipping is not inverted for `approximate` points, because that amplifies their error.
        """
        unweighted = points / self._weights[self.layout.to_variable] + self._center
        variables: FloatArray = unweighted[:, self.layout.first_coordinates]
        if self.transform and not approximate:
            _apply_soft_clip(variables, self.transform.limits, np.expm1)
        if self.scaler:
            variables = self.scaler.inverse_transform(variables)
        if self.transform:
            knees, steps = self.transform.knees, self.transform.steps
            logged, stepped = knees.nonzero()[0], steps.nonzero()[0]
            variables[:, logged] = np.sinh(variables[:, logged]) * knees[logged]
            multiples = np.round(variables[:, stepped] / steps[stepped])  # removes the jitter
            variables[:, stepped] = multiples * steps[stepped]
        return self.layout.to_display_columns(variables, unweighted)

    @cached_property
    def _weights(self) -> FloatArray:
        return self.transform.weights if self.transform else np.ones(len(self.layout.to_field))

    @cached_property
    def _imputer(self) -> HotDeckImputer:
        return HotDeckImputer(self.standardize_values(self.donors), self.layout, self._weights)

    @cached_property
    def _center(self) -> FloatArray:
        """Each level's frequency, which centers auto-scaled points for the cosine metric."""
        is_level = self.layout.is_category[self.layout.to_variable] & bool(self.transform)
        frequencies = np.nanmean(self.layout.to_points(self.donors[:, self.layout.to_field]), 0)
        return np.where(is_level, frequencies, 0)

    def _to_frame(self, data: ArrayLike) -> pd.DataFrame:
        rows = np.asarray(data)
        if rows.ndim != 2 or rows.shape[1] != len(self.feature_names):
            raise ValueError(
                f"The model was fitted on a table. Pass a DataFrame, or a 2-D array of its "
                f"{len(self.feature_names)} features: {format_names(self.feature_names)}."
            )
        return pd.DataFrame(rows, columns=list(self.feature_names))


def stack_rows(values: Sequence[FloatArray], rows: slice | IndexArray) -> FloatArray:
    """Return the given `rows` of the per-field `values` as a matrix."""
    return np.array([column[rows] for column in values]).T


def fit_robust_scale(values: FloatArray, allow_log: bool) -> RobustScale:
    """Fit the scale of sorted `values`, which contain no NaN and are not constant."""
    use_log = allow_log and has_long_tail(values)
    knee = _get_quantile(values[values > 0], _KNEE_QUANTILE) if use_log else 0.0
    values = np.arcsinh(values / knee) if knee else values
    offset, scale = _compute_clipped_moments(values)
    return RobustScale(knee, offset, scale, *_find_clip_limits((values - offset) / scale))


def fit_shared_scale(axes: Sequence[FloatArray]) -> list[RobustScale]:
    """Fit one common scale to the sorted `axes` of a space, which preserves its geometry."""
    moments = [_compute_clipped_moments(axis) if np.ptp(axis) else (axis[0], 0.0) for axis in axes]
    scale = float(np.mean([std**2 for _, std in moments]) ** 0.5) or 1.0
    # The axis with the largest standard deviation determines the clipping limits.
    max_ratio = max(1.0, *(std / scale for _, std in moments))
    scales = []
    for axis, (offset, _) in zip(axes, moments, strict=True):
        low, high = _find_clip_limits((axis - offset) / (scale * max_ratio))
        scales.append(RobustScale(0.0, offset, scale, low * max_ratio, high * max_ratio))
    return scales


def has_long_tail(values: FloatArray, min_skewness: float = _MIN_SKEWNESS) -> bool:
    """Return whether sorted `values` are mostly non-negative, right-skewed and long-tailed."""
    # Quantiles, unlike moments, are robust to sentinel values.
    q10, q50, q90, q99 = (_get_quantile(values, fraction) for fraction in (0.1, 0.5, 0.9, 0.99))
    is_skewed = (q90 - q50) - (q50 - q10) > min_skewness * (q90 - q10)
    # A separate cluster also skews a column, but has no tail beyond it.
    return q10 >= 0 and is_skewed and q99 - q90 >= _MIN_TAIL_RATIO * (q90 - q50)


def find_jitter_step(values: FloatArray) -> float:
    """Return the step of which all `values` are multiples, or 0 if they should get no jitter."""
    distinct = np.unique(values)
    if len(distinct) < 3:
        return 0.0
    step = float(np.diff(distinct).min())
    is_regular = np.allclose(distinct / step, np.round(distinct / step), rtol=0, atol=1e-4)
    return step if is_regular and step <= _MAX_JITTER_STEP * values.std() else 0.0


def _get_quantile(sorted_values: FloatArray, fraction: float) -> float:
    return float(sorted_values[round(fraction * (len(sorted_values) - 1))])


def _compute_clipped_moments(values: FloatArray) -> tuple[float, float]:
    """Return the mean and standard deviation of sorted `values`, winsorized at `_CLIP_LIMIT`."""
    mean = _get_quantile(values, 0.5)
    # The limits grow from the median absolute deviation, so they never reach an outlier.
    std = _get_quantile(np.sort(abs(values[values != mean] - mean)), 0.5)
    min_std = std / _CLIP_LIMIT  # otherwise a column of mostly zeros would converge to 0
    for _ in range(_MAX_CLIP_ITERATIONS):
        clipped = values.clip(mean - _CLIP_LIMIT * std, mean + _CLIP_LIMIT * std)
        mean, previous_std, std = float(clipped.mean()), std, max(float(clipped.std()), min_std)
        if abs(std - previous_std) < 0.01 * previous_std:
            break
    return mean, std


def _find_clip_limits(scores: FloatArray) -> tuple[float, float]:
    """Return limits that include the outermost dense runs of `scores`, such as distant clusters."""
    scores = np.unique(scores)
    starts, ends = scores[: 1 - _MIN_DENSE_VALUES], scores[_MIN_DENSE_VALUES - 1 :]
    is_dense = ends - starts < 1
    low, high = starts[is_dense].min(initial=-_CLIP_LIMIT), ends[is_dense].max(initial=_CLIP_LIMIT)
    return float(low), float(high)


def _apply_soft_clip(scores: FloatArray, limits: FloatArray, function: np.ufunc) -> None:
    """Apply `function` twice to the excess of `scores` over each column's `limits`, in place.

    `np.log1p` compresses an excess of a million to 2.7, and `np.expm1` inverts that.
    """
    is_outside = (scores < limits[0]) | (scores > limits[1])
    columns, rows = np.divmod(np.flatnonzero(is_outside.T), len(scores))
    clipped = np.clip(scores[rows, columns], limits[0, columns], limits[1, columns])
    excess = scores[rows, columns] - clipped
    scores[rows, columns] = clipped + np.copysign(function(function(abs(excess))), excess)


def _add_jitter(scores: FloatArray, steps: FloatArray) -> None:
    """Shift `scores` by up to half their column's step, in place. Equal rows get equal shifts.

    Otherwise the empty intervals between discrete values would split every cluster into slices.
    """
    if len(stepped := steps.nonzero()[0]):
        phases = np.zeros(len(scores))
        frequencies = _JITTER_FREQUENCY * _make_independent_factors(len(steps))
        for column, frequency in zip(scores.T, frequencies, strict=True):
            _accumulate_non_nan(phases, column, frequency)
        for j, factor in zip(stepped, _make_independent_factors(len(stepped)), strict=True):
            periods = factor * phases
            scores[:, j] += (periods - np.rint(periods)) * steps[j]


def _make_independent_factors(count: int) -> FloatArray:
    """Return `count` numbers that are linearly independent over the rationals."""
    return np.exp(np.arange(count) / count)


@kernel
def _accumulate_non_nan(totals: FloatArray, values: FloatArray, factor: float) -> None:
    for row in range(len(totals)):
        totals[row] += 0.0 if np.isnan(values[row]) else factor * values[row]
