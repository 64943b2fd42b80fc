"""``scale="auto"`` for tables: robust scaling, and column weights that reflect cluster structure.

A column has structure if another column predicts it or its distribution is multimodal. A column is
"discrete" if it is categorical or has few distinct values.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.special import betainc

from eigencut.inputs.standardization import MAX_DISCRETE_VALUES, Standardizer
from eigencut.inputs.tables.encoder import (
    ColumnTransform,
    RobustScale,
    TableEncoder,
    find_jitter_step,
    fit_robust_scale,
    fit_shared_scale,
    has_long_tail,
)
from eigencut.inputs.tables.fields import Field
from eigencut.inputs.tables.selection import WIDE_TABLE, compute_ranges, group_axes, has_mixed_units
from eigencut.numerics.types import BoolArray, FloatArray, IndexArray

_BIN_COUNT = 8  # resolves a curve or several clusters; small tables use fewer bins
_MAX_PREDICTORS = 64  # keeps the cost linear in the column count
_SIGNIFICANCE = 0.001  # probability that an independent column tests as dependent
_MIN_EXPLAINED = 0.1  # a discrete column with less explained variance would only split clusters
_MIN_WEIGHT = 0.5  # of a continuous column, which adds noise but no spurious clusters
_STRONG_SKEWNESS = 0.5  # Kelly's skewness of values that span a factor of ten
_RANGE_SAMPLE_SIZE = 500  # rows; enough for the order of magnitude of a range
_OUTLIER_RANGES = 100  # multiples of the largest range; such a cell outweighs 100,000 others
_ONE_HOT_DISTANCE = 2**0.5  # between two levels of a category


def has_common_unit(fields: Sequence[Field], sample: FloatArray) -> bool:
    """Return whether all `fields` appear to be coordinates of one space, and need no scaling."""
    names = [field.name for field in fields]
    if any(field.kind != "number" for field in fields) or has_mixed_units(sample, names):
        return False
    if len(names) > 1 and not group_axes(names).any():
        return True
    columns = _sort_columns(sample)
    if len(names) >= WIDE_TABLE:  # ignore near-constant columns, such as the corners of images
        stds = np.array([column.std() for column in columns])
        columns = list(compress(columns, 2 * stds > np.median(stds)))
    elif 2 * sum(has_long_tail(column, _STRONG_SKEWNESS) for column in columns) > len(columns) > 1:
        return False
    steps = [spacings[spacings > 0] for spacings in map(np.diff, columns) if spacings.any()]
    min_distinct = min(map(len, steps), default=MAX_DISCRETE_VALUES) + 1
    if min_distinct > MAX_DISCRETE_VALUES:
        return True
    # Coordinates that are rounded to a common grid also have few distinct values.
    return bool(min_distinct > 2 and np.ptp(np.log2([step.min() for step in steps])) < 1)


def has_extreme_outlier(values: Sequence[FloatArray], sample: FloatArray) -> bool:
    """Return whether the range of a column of `values` implies a sentinel or an entry error."""
    limit = _OUTLIER_RANGES * compute_ranges(sample[:: len(sample) // _RANGE_SAMPLE_SIZE + 1]).max()
    ranges = (float(np.fmax.reduce(column)) - float(np.fmin.reduce(column)) for column in values)
    return bool(limit > 0 and max(ranges) > limit)


def fit_column_scaling(
    encoder: TableEncoder, sample: FloatArray, common_unit: bool, keep_all: bool
) -> TableEncoder:
    """Return `encoder` with scales and weights fitted to `sample`, without fields of weight 0."""
    fields, to_field, sample = encoder.fields, encoder.layout.to_field, sample.astype(float)
    groups = np.zeros(len(fields), int) if common_unit else group_axes(encoder.feature_names)
    is_category = np.array([field.kind == "category" for field in fields])
    is_axis = ~is_category & (np.bincount(groups, ~is_category)[groups] > 1)
    step_counts = np.array([np.count_nonzero(np.diff(column)) for column in _sort_columns(sample)])
    is_discrete = is_category | ((step_counts < MAX_DISCRETE_VALUES) & ~is_axis)

    columns = _sort_columns(encoder.layout.to_variables(sample))
    scales, steps = np.empty((len(to_field), len(RobustScale._fields))), np.zeros(len(to_field))
    # Without a continuous column all rows lie on one grid, and jitter would separate neighbors.
    for i in np.flatnonzero((is_discrete & ~is_category & ~is_discrete.all())[to_field]):
        steps[i] = find_jitter_step(columns[i])
    for i in np.flatnonzero(~is_axis[to_field]):
        scales[i] = _fit_single_scale(columns[i], is_category[to_field[i]], allow_log=not steps[i])
    for group in np.unique(groups[is_axis]):
        members = np.flatnonzero((is_axis & (groups == group))[to_field])
        scales[members] = fit_shared_scale([columns[i] for i in members])

    def build_encoder(weights: FloatArray, steps: FloatArray) -> TableEncoder:
        kept = weights[to_field] > 0
        knees, offset, scale, *limits = scales[kept].T.copy()
        return replace(
            encoder.select_fields(weights > 0),
            scaler=Standardizer(scale, offset),
            transform=ColumnTransform(
                knees, np.array(limits), steps[kept], weights[to_field][kept]
            ),
        )

    if is_axis.all():
        return build_encoder(np.ones(len(fields)), steps)
    scores = build_encoder(np.ones(len(fields)), 0 * steps).standardize_values(sample)
    points, point_fields = encoder.layout.to_points(scores), to_field[encoder.layout.to_variable]
    structure = _compute_predictability(sample, points, point_fields, is_discrete)
    for j in np.flatnonzero(~is_discrete & ~is_axis):
        column = points[:, np.searchsorted(point_fields, j)]
        structure[j] = max(structure[j], compute_multimodality(column))
    weights, may_drop = np.sqrt(structure), is_discrete & (not keep_all)
    weights = np.where(may_drop, weights * (structure >= _MIN_EXPLAINED), weights.clip(_MIN_WEIGHT))
    weights[is_axis] = 1
    return build_encoder(weights / weights.max() if weights.any() else np.ones(len(fields)), steps)


def _fit_single_scale(column: FloatArray, is_category: bool, allow_log: bool) -> RobustScale:
    """Fit the scale of a sorted `column` that shares its unit with no other column."""
    if is_category:
        return RobustScale(0.0, 0.0, 1.0, -np.inf, np.inf)
    if column[0] == column[-1]:
        return RobustScale(0.0, float(column.mean()), 1.0)
    if np.count_nonzero(np.diff(column)) == 1:  # binary: scaled like a category, however rare
        return RobustScale(0.0, float(column.mean()), float(np.ptp(column)) / _ONE_HOT_DISTANCE)
    return fit_robust_scale(column, allow_log)


def _compute_predictability(
    values: FloatArray, points: FloatArray, point_fields: IndexArray, is_discrete: BoolArray
) -> FloatArray:
    """Return the largest significant fraction of each field's variance that another explains.

    This is the adjusted correlation ratio of the field's `points` over bins of the predictor's
    `values`, so it detects nonlinear dependence. A discrete field also gets the fraction that it
    explains of another. `point_fields` holds the field of each column of `points`.
    """
    field_count, is_present = values.shape[1], ~np.isnan(points)
    centered = np.where(is_present, points - np.nanmean(points, axis=0), 0)
    starts = np.searchsorted(point_fields, np.arange(field_count))
    presence = is_present[:, starts].astype(float)
    sample_sizes = presence.sum(axis=0)
    total_squares = np.maximum(np.add.reduceat((centered**2).sum(axis=0), starts), 1e-300)
    evenly_spaced = np.linspace(0, field_count - 1, _MAX_PREDICTORS).round().astype(int)
    multilevel = np.flatnonzero(np.bincount(point_fields) > 2)[:_MAX_PREDICTORS]
    best = np.zeros(field_count)
    for j in np.union1d(evenly_spaced, multilevel):
        bins = _bin_values(values[:, j], is_discrete[j])
        indicators = (bins == np.unique(bins[bins >= 0])[:, None]).astype(float)
        bin_sizes = indicators @ presence
        squared_sums = np.add.reduceat((indicators @ centered) ** 2, starts, axis=1)
        ratios = (squared_sums / np.maximum(bin_sizes, 1)).sum(axis=0) / total_squares
        model_dof = np.maximum((bin_sizes > 0).sum(axis=0) - 1, 1)
        error_dof = np.maximum(sample_sizes - model_dof - 1, 1)
        adjusted = ratios - (1 - ratios) * model_dof / error_dof
        adjusted[j] = 0
        tested = np.flatnonzero((adjusted > best) | (is_discrete[j] & (adjusted > _MIN_EXPLAINED)))
        # F test: under independence the ratio follows a beta distribution.
        p = betainc(error_dof[tested] / 2, model_dof[tested] / 2, 1 - ratios[tested].clip(0, 1))
        significant = tested[p < _SIGNIFICANCE / field_count]
        best[significant] = np.maximum(best[significant], adjusted[significant])
        if is_discrete[j]:  # a price cannot predict one of thirty towns, but the town predicts it
            best[j] = adjusted[significant].max(initial=best[j])
    return best


def compute_multimodality(column: FloatArray) -> float:
    """Return 1 minus the entropy power of `column` relative to a uniform distribution.

    Uses Vasicek's spacing estimate without the tails: 0 if uniform, 0.1 if normal, near 1 in bands.
    """
    distinct = np.unique(column[~np.isnan(column)])
    if len(distinct) <= _BIN_COUNT:  # soft clipping has merged outliers
        return 0.0
    ranks = np.linspace(0, len(distinct) - 1, min(math.isqrt(len(distinct)), 2 * _BIN_COUNT) + 3)
    spacings = np.diff(distinct[ranks[1:-1].round().astype(int)])
    return float(1 - (np.exp(np.log(spacings).mean()) / spacings.mean()) ** 2)


def _bin_values(values: FloatArray, is_discrete: bool) -> IndexArray:
    """Return each value's quantile bin, or its own bin if `is_discrete`; -1 for NaN."""
    ordered = np.sort(values[~np.isnan(values)])
    count = min(_BIN_COUNT, math.isqrt(len(ordered)))
    edges = np.unique(ordered) if is_discrete else ordered[len(ordered) * np.arange(count) // count]
    return np.where(np.isnan(values), -1, np.searchsorted(edges, values))


def _sort_columns(rows: FloatArray) -> list[FloatArray]:
    return [np.sort(column[~np.isnan(column)]) for column in rows.T]
