"""The input adapter for DataFrames, in memory or in chunks."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from eigencut.config.options import Options
from eigencut.config.resolved import InputDefaults
from eigencut.errors import Message, format_option
from eigencut.inputs import raw_counts
from eigencut.inputs.columns import Column
from eigencut.inputs.constraints import extract_constraint_columns, get_sample_weights
from eigencut.inputs.locations import Locations
from eigencut.inputs.points import PointSchema
from eigencut.inputs.schema import InputSchema, PreparedInput
from eigencut.inputs.tables.chunked import fit_chunked_table
from eigencut.inputs.tables.columns import (
    deduplicate_names,
    expand_columns,
    find_name,
    format_names,
    is_id_name,
    match_fitted_names,
    select_columns,
)
from eigencut.inputs.tables.coordinates import find_locations, select_region_features
from eigencut.inputs.tables.encoder import TableEncoder
from eigencut.inputs.tables.fitting import fit_table
from eigencut.inputs.tables.selection import find_count_columns
from eigencut.inputs.tables.subspace import GroupFinder
from eigencut.inputs.tables.values import TableValues, describe_field
from eigencut.inputs.validation import validate_not_pairwise
from eigencut.numerics.chunks import ChunkedMatrix
from eigencut.numerics.types import Array, FloatArray

_MAX_NAMED_ROWS = 100_000  # storing more row names would slow the fit
_MAX_NAME_LENGTH = 100
_MAX_LISTED_COLUMNS = 100
_COUNT_SAMPLE_SIZE = 500  # rows
_MIN_COUNT_FRACTION = 0.9  # of the columns; the others annotate the rows


@dataclass(frozen=True)
class TableSchema(PointSchema):
    """The schema of a table. The columns of new rows are matched by name."""

    encoder: TableEncoder
    values: TableValues | None = field(default=None, kw_only=True)  # None if chunked or loaded

    kind, has_column_names = "table", True

    @property
    def original_values(self) -> TableValues | None:
        return self.values

    def describe_columns(self, coordinates: Array) -> tuple[Column, ...]:
        pairs = zip(self.encoder.fields, self.encoder.donors.T, strict=True)
        return tuple(column for pair in pairs for column in describe_field(*pair))

    def to_input_units(
        self, rows: Array, coordinates: Array, spherical: bool, approximate: bool
    ) -> Array:
        if spherical:  # normalized rows cannot be mapped back to the input units
            layout = self.encoder.layout
            return layout.to_display_columns(rows[:, layout.first_coordinates], rows)
        return self.encoder.decode_points(rows, approximate)

    def locate_rows(self, data: Any) -> Locations:
        locations = find_locations(pd.DataFrame(data), is_required=True)
        assert locations is not None
        return locations

    def encode_rows(self, data: Any, first_row: int | None = None) -> FloatArray:
        return self.encoder.encode_rows(data, first_row)


def prepare_table(
    table: pd.DataFrame | ChunkedMatrix, options: Options, find_groups: GroupFinder | None
) -> PreparedInput:
    """Fit an encoder to `table`, and return the encoded points with their schema."""
    scale = "auto" if options.scale is None else options.scale
    ignored_names = [str(name) for name in options.ignore or ()]
    ignored_notes = (f"Ignored: {format_names(ignored_names)}.",) * bool(ignored_names)
    if isinstance(table, ChunkedMatrix):
        candidates = replace(
            table, convert_chunk=lambda chunk, _: _drop_ignored_columns(options, chunk)
        )
        encoder, sample, notes = fit_chunked_table(candidates, scale, options.columns, find_groups)
        schema = TableSchema(encoder.layout.coordinate_count, encoder, notes=notes + ignored_notes)
        rows = replace(schema.encode_chunks(table), sample=sample)
        return PreparedInput(rows, schema, options, _get_defaults(encoder))
    frame, options = extract_constraint_columns(table, options)
    row_names = _get_row_names(frame, options.id_column)
    is_spatial = options.connectivity == "spatial"
    locations = find_locations(frame, is_spatial) if options.has_connectivity else None
    features = _drop_ignored_columns(options, frame)
    frame, features = select_region_features(frame, features, locations, options)
    numeric = features.select_dtypes(["number", "bool"], exclude="timedelta")
    if numeric.shape[0] == numeric.shape[1] > 0 and numeric.notna().all(axis=None):
        validate_not_pairwise(numeric.to_numpy(float), options)
    if (prepared := _try_prepare_counts(features, options)) is None:
        weights = get_sample_weights(options, len(frame))
        encoder, points, notes = fit_table(
            features, scale, options.columns, None, weights, find_groups, options.has_connectivity
        )
        values = TableValues(frame.copy(deep=False), encoder)  # a copy-on-write snapshot
        schema = TableSchema(points.shape[1], encoder, notes=notes, values=values)
        prepared = PreparedInput(points, schema, options, _get_defaults(encoder))
    needs_keys = row_names is None and options.per_row.keys() - {"texts"}
    row_keys = find_row_keys(frame, prepared.schema.feature_names or ()) if needs_keys else None
    notes = prepared.schema.notes + ignored_notes
    row_ids = get_row_ids(frame, options.id_column)
    named_schema = replace(
        prepared.schema, row_names=row_names, row_ids=row_ids, notes=notes, locations=locations
    )
    return replace(prepared, schema=named_schema, row_keys=row_keys)


def replace_table_rows(
    schema: InputSchema, data: Any, options: Options
) -> tuple[InputSchema, Options]:
    """Return `schema` with the ids and cells of `data`, and `options` with its columns resolved."""
    values = None
    if isinstance(data, pd.DataFrame):
        frame, options = extract_constraint_columns(data, options)
        row_names = _get_row_names(frame, options.id_column)
        schema = replace(schema, row_names=row_names, row_ids=get_row_ids(frame, options.id_column))
    if not isinstance(schema, TableSchema):
        return schema, options
    names = schema.encoder.feature_names
    if isinstance(data, pd.DataFrame):
        matches = match_fitted_names(names, list(expand_columns(data)))
        renamed = data.rename(columns=dict(zip(matches, names, strict=True)))
        values = TableValues(renamed, schema.encoder)
    note = f"Columns, encoded as in the first fit: {format_names(names, _MAX_LISTED_COLUMNS)}."
    return replace(schema, values=values, notes=(note,)), options


def _try_prepare_counts(frame: pd.DataFrame, options: Options) -> PreparedInput | None:
    """Prepare `frame` as raw counts if nearly all its columns hold them, or else return None."""
    if frame.shape[1] < raw_counts.MIN_COLUMNS or frame.attrs.get("missing"):
        return None
    frame = frame.set_axis(deduplicate_names(frame.columns), axis=1)
    if options.columns is not None:
        frame = frame.filter([*dict.fromkeys(map(str, options.columns))])
    sample = frame.iloc[:: len(frame) // _COUNT_SAMPLE_SIZE + 1]
    names = find_count_columns(sample)
    if len(names) < (len(options.columns or ()) or _MIN_COUNT_FRACTION * frame.shape[1]):
        return None
    # The sample is tested first, which avoids copying a large table of other data.
    if not raw_counts.is_raw_counts(sample[names].to_numpy(np.float32), options):
        return None
    counts = frame[names].to_numpy(np.float32, na_value=np.nan)
    if not raw_counts.is_raw_counts(counts, options):
        return None
    prepared = raw_counts.prepare_raw_counts(counts, options, tuple(names))
    listing = format_names(frame.columns.difference(names, sort=False).tolist())
    notes = prepared.schema.notes + (f"Left out: {listing} (not counts).",) * bool(listing)
    return replace(prepared, schema=replace(prepared.schema, notes=notes))


def _drop_ignored_columns(options: Options, frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` without the columns `options.ignore` and `options.id_column`."""
    dropped_names = set(select_columns(frame, options.ignore or (), "ignore"))
    names = deduplicate_names(frame.columns)
    requested_names = {find_name(str(name), names) for name in options.columns or ()}
    if conflicts := sorted(dropped_names & requested_names):
        columns, ignore = format_option("columns"), format_option("ignore")
        raise ValueError(
            Message(t"{columns} and {ignore} both name {conflicts[0]!r}. Remove it from one.")
        )
    id_name = None if options.id_column is None else find_name(str(options.id_column), names)
    if id_name is not None and id_name not in requested_names:
        dropped_names.add(id_name)
    return (
        frame.set_axis(names, axis=1).drop(columns=list(dropped_names)) if dropped_names else frame
    )


def get_row_ids(frame: pd.DataFrame, id_column: str | None) -> pd.Index:
    """Return the values of `id_column` or, without one, the index of `frame`."""
    if id_column is None or id_column == frame.index.name:
        return frame.index
    ((name, column),) = select_columns(frame, [id_column], "id_column").items()
    return pd.Index(column, name=name)


def _get_defaults(encoder: TableEncoder) -> InputDefaults:
    return InputDefaults(has_mixed_units=encoder.transform is not None)


def _get_row_names(frame: pd.DataFrame, id_column: str | None) -> tuple[str, ...] | None:
    """Return the values of `id_column` or, without one, of the index if it identifies the rows."""
    index = frame.index.to_flat_index().to_series()
    if id_column is None:
        # An unnamed integer index holds only the row numbers that a filter kept.
        return None if index.name is None and index.dtype.kind in "iu" else _to_row_names(index)
    column = get_row_ids(frame, id_column).to_series()
    names = pd.Series(map(str, column.tolist()))
    is_invalid = column.isna().to_numpy() | names.duplicated().to_numpy()
    if is_invalid.any():
        raise ValueError(
            Message(
                t"{format_option('id_column', id_column)} must identify every row, but its value "
                t"in row {is_invalid.argmax() + 1:,} is missing or repeated. Name another column, "
                t"or use {format_option('ignore')} to exclude this one."
            )
        )
    return tuple(names.tolist())


def find_row_keys(frame: pd.DataFrame, feature_names: tuple[str, ...]) -> tuple[str, ...] | None:
    """Return the values of the first non-feature column of distinct names or ids, if any."""
    columns = zip(deduplicate_names(frame.columns), frame.items(), strict=True)
    unused = {name: column for name, (_, column) in columns if name not in feature_names}
    candidates = [column for column in unused.values() if pd.api.types.is_string_dtype(column)]
    candidates += [c for name, c in unused.items() if c.dtype.kind in "iu" and is_id_name(name)]
    return next(filter(None, map(_to_row_names, candidates)), None)


def _to_row_names(column: pd.Series) -> tuple[str, ...] | None:
    """Return the values of `column` as strings, if they are few, short and distinct."""
    if len(column) > _MAX_NAMED_ROWS or column.hasnans or not column.is_unique:
        return None
    names = tuple(map(str, column.tolist()))
    return names if max(map(len, names), default=0) <= _MAX_NAME_LENGTH else None
