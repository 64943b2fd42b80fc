"""Selection of the columns in which a table's rows form separated groups.

Independent groups of columns multiply: 4 segments beside 12 cities make 48 cells. A discrete column
always separates rows, so gaps are evidence only in the continuous ones.
"""

from collections.abc import Callable

import numpy as np

from eigencut.inputs.standardization import is_continuous
from eigencut.inputs.tables.auto_scaling import (
    compute_multimodality,
    fit_column_scaling,
)
from eigencut.inputs.tables.encoder import TableEncoder
from eigencut.numerics.dense import intersect_partitions
from eigencut.numerics.types import BoolArray, FloatArray, IndexArray

MIN_MINORITY_FRACTION = 0.04  # of the rows, outside the largest group
MIN_AGREEMENT = 0.99  # of the rows, for two sets of groups to be the same
MAX_SPREAD_RATIO = 3  # between the within-group deviations of columns that have one unit
MIN_MULTIMODALITY = 0.2

# Labels the separated groups of points, and outliers with -1. If its flag is set, groups that have
# further structure count as none.
type GroupFinder = Callable[[FloatArray, bool], IndexArray]


def select_subspace(
    unscaled: TableEncoder, scaled: TableEncoder, sample: FloatArray, find_groups: GroupFinder
) -> TableEncoder:
    """Return an encoder of the continuous columns if they form groups that `scaled` loses.

    Otherwise return `scaled`. They stay unscaled if they vary alike within the groups, which
    shows that they have one unit. Scaled ones keep the discrete columns that divide no group.
    """
    columns = dict(zip(unscaled.feature_names, sample.T, strict=True))
    pairs = zip(unscaled.fields, sample.T, strict=True)
    mask = np.array([field.kind != "category" and is_continuous(values) for field, values in pairs])
    if not mask.any():
        return scaled

    def encode_sample(encoder: TableEncoder) -> FloatArray:
        return encoder.encode_values([columns[name] for name in encoder.feature_names])

    def fit_scaling(mask: BoolArray) -> TableEncoder:
        encoder = unscaled.select_fields(mask)
        return fit_column_scaling(encoder, sample[:, mask], common_unit=False, keep_all=True)

    continuous = unscaled.select_fields(mask)
    if all(field.kind == "number" for field in continuous.fields) and mask.sum() > 1:
        widest = sample[:, mask][:, np.nanstd(sample[:, mask], axis=0).argmax()]
        if compute_multimodality(widest) > MIN_MULTIMODALITY:
            labels = find_groups(points := encode_sample(continuous), False)
            if _is_divided(labels) and _has_equal_spreads(points, labels):
                return continuous
    if scaled.feature_names == continuous.feature_names:
        return scaled
    labels = find_groups(encode_sample(fit_scaling(mask)), False)
    if not _is_divided(labels):
        return scaled
    is_scaled = np.isin(unscaled.feature_names, scaled.feature_names)
    mask |= is_scaled & [_is_constant_within(labels, values) for values in sample.T]
    if mask[is_scaled].all() or _are_equal(labels, find_groups(encode_sample(scaled), True)):
        return scaled
    return fit_scaling(mask)


def _is_constant_within(labels: IndexArray, values: FloatArray) -> bool:
    """Return whether nearly all rows have the most frequent of their group's `values`."""
    is_known = (labels >= 0) & ~np.isnan(values)
    groups = (values[is_known & (labels == label)] for label in np.unique(labels[is_known]))
    modal_count = sum(np.unique_counts(group).counts.max() for group in groups)
    return bool(modal_count >= MIN_AGREEMENT * is_known.sum())


def _are_equal(labels: IndexArray, others: IndexArray) -> bool:
    group_count = len(np.unique(labels[labels >= 0]))
    cell_sizes = np.sort(np.bincount(intersect_partitions(labels + 1, others + 1)[0]))
    has_same_count = len(np.unique(others[others >= 0])) == group_count
    return has_same_count and bool(cell_sizes[-group_count:].sum() >= MIN_AGREEMENT * len(labels))


def _is_divided(labels: IndexArray) -> bool:
    sizes = np.bincount(labels + 1)[1:]
    return bool(sizes.sum() - sizes.max(initial=0) >= MIN_MINORITY_FRACTION * len(labels))


def _has_equal_spreads(points: FloatArray, labels: IndexArray) -> bool:
    spreads = [points[labels == label].std(axis=0) for label in np.unique(labels[labels >= 0])]
    typical = np.median(spreads, axis=0)
    return bool(typical.max() <= MAX_SPREAD_RATIO * typical.min())
