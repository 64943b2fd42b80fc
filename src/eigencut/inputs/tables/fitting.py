"""Fitting of a `TableEncoder`, and the summary's notes on how the table was read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Literal

import numpy as np
import pandas as pd

from eigencut.errors import Message
from eigencut.inputs.standardization import Standardizer, compute_column_means, compute_column_stds
from eigencut.inputs.tables.auto_scaling import (
    fit_column_scaling,
    has_common_unit,
    has_extreme_outlier,
)
from eigencut.inputs.tables.cells import YES_NO
from eigencut.inputs.tables.columns import expand_columns, format_names, get_base_name
from eigencut.inputs.tables.encoder import MIN_SLICE_ROWS, TableEncoder, stack_rows
from eigencut.inputs.tables.imputation import CoordinateLayout, describe_missing, select_donors
from eigencut.inputs.tables.number_formats import get_recorded_formats
from eigencut.inputs.tables.selection import mark_geographic_fields, select_fields
from eigencut.inputs.tables.subspace import GroupFinder, select_subspace
from eigencut.numerics.parallel import map_row_slices
from eigencut.numerics.sampling import compute_row_hashes, select_lowest_hashes
from eigencut.numerics.types import Array, FloatArray, IndexArray

SAMPLE_SIZE = 5000  # rows; estimates a standard deviation to about 1%
_MAX_LISTED = 8  # columns per kind; more would dominate the summary
_MAX_LISTED_FEATURES = 100  # up to this count, the summary names every feature column
_KIND_DESCRIPTIONS = {
    **dict.fromkeys(("latitude", "longitude"), "on the globe"),
    "date": "dates",
    "ordered": "ordered",
    "tick": "yes/no",
    "category": "categories",
}


def fit_table(
    frame: pd.DataFrame,
    scale: bool | Literal["auto"] = "auto",
    columns: Sequence[str] | None = None,
    missing_counts: pd.Series | None = None,
    sample_weights: FloatArray | None = None,
    find_groups: GroupFinder | None = None,
    keep_all: bool = False,
) -> tuple[TableEncoder, FloatArray, tuple[str, ...]]:
    """Return the encoder of `frame`, a new array of one finite point per row, and summary notes.

    Parameters
    ----------
    frame : DataFrame
        An invalid cell of a numeric column is treated as missing, with a warning.
    scale : bool or "auto"
        True standardizes the numeric columns, and False leaves them unscaled. "auto" scales and
        weights the columns, unless they are coordinates in a common unit.
    columns : sequence of str, optional
        The feature columns. By default, all except names, ids and free text.
    missing_counts : Series, optional
        If `frame` is a sample, each column's number of missing values in the whole table.
    sample_weights : array of shape (len(frame),), optional
    find_groups : callable, optional
        With it, "auto" keeps only the continuous columns if it finds separated groups in them.
    keep_all : bool
        Whether "auto" keeps every feature column, as it does if `columns` is given.
    """
    if len(frame) == 0:
        raise ValueError("The table has no rows.")
    missing = tuple(frame.attrs.get("missing", ()))
    read_formats = get_recorded_formats(frame)
    fields, values, excluded = select_fields(expand_columns(frame), missing, columns, read_formats)
    sample = _sample_rows(values, sample_weights)
    if scale == "auto":
        fields = mark_geographic_fields(fields, sample)
    encoder = TableEncoder(tuple(fields), select_donors(sample), missing)
    common_unit = scale == "auto" and has_common_unit(fields, sample)
    if scale == "auto" and (not common_unit or has_extreme_outlier(values, sample)):
        unscaled, keep_all = encoder, keep_all or columns is not None
        encoder = scaled = fit_column_scaling(encoder, sample, common_unit, keep_all)
        if find_groups and not keep_all and not common_unit:
            encoder = select_subspace(unscaled, scaled, sample, find_groups)
        kept_names = set(encoder.feature_names)
        for field, column in zip(fields, sample.T, strict=True):
            if field.name not in scaled.feature_names:
                varies = np.nanmin(column) < np.nanmax(column)
                reason = "unrelated to the other columns" if varies else "constant or nearly so"
                excluded[reason].append(field.name)
            elif field.name not in kept_names:
                excluded["would only slice the groups that the numbers form"].append(field.name)
        values = list(compress(values, (field.name in kept_names for field in fields)))
    elif scale and scale != "auto":
        encoder = replace(encoder, scaler=_fit_standardizer(encoder.layout, values, sample_weights))
    if missing_counts is None:
        missing_note = describe_missing(values, encoder.feature_names)
    else:
        missing_note = _describe_missing_counts(encoder, missing_counts)
    notes = (*_describe_columns(encoder, excluded), missing_note, _describe_scaling(encoder))
    return encoder, encoder.encode_values(values), tuple(filter(None, notes))


def resample_by_count(counts: Array) -> IndexArray:
    """Return up to `SAMPLE_SIZE` indices by systematic resampling in proportion to `counts`."""
    cumulative = np.cumsum(counts)
    total = max(int(cumulative[-1]), 1)
    positions = np.linspace(1, total, min(total, SAMPLE_SIZE)).round()
    return np.searchsorted(cumulative, positions.clip(max=cumulative[-1]))


def hash_rows(values: Sequence[FloatArray]) -> IndexArray:
    """Return a 64-bit hash of each row, given the `values` of each column."""
    row_hashes = np.empty(len(values[0]), np.uint64)

    def hash_slice(rows: slice) -> None:
        row_hashes[rows] = compute_row_hashes(stack_rows(values, rows), 0)

    map_row_slices(hash_slice, len(row_hashes), 8 * len(values), MIN_SLICE_ROWS)
    return row_hashes


def _sample_rows(values: Sequence[FloatArray], weights: FloatArray | None) -> FloatArray:
    """Sample rows by hash, independently of their order, so that no column is entirely NaN."""
    row_hashes = hash_rows(values)
    distinct_rows, counts = select_lowest_hashes(row_hashes, SAMPLE_SIZE, weights)
    rows = distinct_rows[resample_by_count(counts)]
    for column in values:
        if np.isnan(column[rows]).all():
            present_rows = np.flatnonzero(~np.isnan(column))
            rows = np.append(rows, present_rows[row_hashes[present_rows].argmin()])
    return stack_rows(values, rows)


def _fit_standardizer(
    layout: CoordinateLayout, values: Sequence[FloatArray], weights: FloatArray | None
) -> Standardizer:
    """Fit the mean and standard deviation of each non-categorical column over all rows."""
    offset = np.array([compute_column_means(column, weights) for column in values])[layout.to_field]
    stds = np.array([compute_column_stds(column, weights) or 1.0 for column in values])
    scale = stds[layout.to_field]
    offset[layout.is_category], scale[layout.is_category] = 0, 1
    return Standardizer(scale, offset)


def _describe_columns(encoder: TableEncoder, excluded: dict[str, list[str]]) -> Iterator[str]:
    """Yield notes on the kind of each feature column and the reason for each `excluded` one."""
    kinds = defaultdict(list)
    first_variables = np.searchsorted(encoder.layout.to_field, np.arange(len(encoder.fields)))
    for field, variable in zip(encoder.fields, first_variables, strict=True):
        is_logged = encoder.transform is not None and encoder.transform.knees[variable] > 0
        kind = _KIND_DESCRIPTIONS.get(field.kind, "log scale" if is_logged else "numbers")
        kinds["yes/no" if field.levels == tuple(YES_NO) else kind].append(field.name)
    names = _get_base_names(encoder.feature_names)
    limit = _MAX_LISTED_FEATURES if len(names) <= _MAX_LISTED_FEATURES else _MAX_LISTED
    is_numeric = list(kinds) == ["numbers"]
    listing = format_names(names, limit) if is_numeric else _format_groups(kinds, limit)
    note = f"Columns used ({len(names):,}): {listing}."
    source = Message("result.feature_names", "--json")
    yield note if len(names) <= limit else Message(t"{note} {source} lists all.")
    if listing := _format_groups(excluded):
        yield f"Left out: {listing}."
    formats = defaultdict(list)
    for field in encoder.fields:
        if field.format_description:
            formats[field.format_description].append(field.name)
    if listing := _format_groups(formats):
        yield f"Formats: {listing}."


def _describe_missing_counts(encoder: TableEncoder, missing_counts: pd.Series) -> str | None:
    """Return a note that lists the nonzero `missing_counts` of the imputed fields, if any."""
    counts = missing_counts[[field.name for field in encoder.fields if field.kind != "tick"]]
    listing = format_names([f"{name}: {count:,.0f}" for name, count in counts[counts > 0].items()])
    return f"Gaps ({listing}) were filled from the most similar row." if listing else None


def _describe_scaling(encoder: TableEncoder) -> str | None:
    """Return a note on standardization and the column weights, or None without scaling."""
    if encoder.transform is None:
        return "The columns were standardised." if encoder.scaler else None
    pairs = zip(encoder.layout.to_field, encoder.transform.weights, strict=True)
    weights = {get_base_name(encoder.fields[j].name): f"{weight:.1f}" for j, weight in pairs}
    if len(set(weights.values())) == 1:
        return "The columns were standardised, and weigh alike."
    ranked = sorted(weights, key=weights.__getitem__, reverse=True)
    top = format_names([f"{name} {weights[name]}" for name in ranked], _MAX_LISTED)
    return f"The columns were standardised, and weighed by the structure that each shows: {top}."


def _get_base_names(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(get_base_name, names)))


def _format_groups(groups: dict[str, list[str]], limit: int = _MAX_LISTED) -> str:
    """Format column names that are grouped by a description: ``a, b (dates); c (numbers)``."""
    listings = {key: format_names(_get_base_names(groups[key]), limit) for key in groups}
    return "; ".join(f"{listing} ({key})" for key, listing in listings.items() if listing)
