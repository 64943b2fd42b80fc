"""A table's original values, neither imputed nor scaled, for describing its clusters."""

import dataclasses
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from eigencut.errors import capture_warnings
from eigencut.inputs.columns import Column
from eigencut.inputs.tables.cells import YES_NO, format_level, normalize_level
from eigencut.inputs.tables.columns import (
    deduplicate_names,
    expand_columns,
    get_base_name,
    normalize_name,
)
from eigencut.inputs.tables.encoder import TableEncoder
from eigencut.inputs.tables.fields import Field
from eigencut.inputs.tables.selection import infer_field
from eigencut.numerics.types import FloatArray, IndexArray

_YEAR_NAME = re.compile(r"year|\byr\b|born|birth|built|jahr|année|año|年")
_MIN_YEAR, _MAX_YEAR = 1000, 2200
_MAX_CACHED_ROWS = 2000  # up to which parsing a column costs little more than parsing a cell
_SAMPLE_SIZE = 200  # rows from which a column's display format is inferred


@dataclass(frozen=True, eq=False)
class TableValues:
    """The feature columns of `frame` and the `shown_columns`. No method reads any other column."""

    frame: pd.DataFrame  # the whole input, from which `add_shown_columns` may select
    encoder: TableEncoder
    shown_columns: dict[str, pd.Series] = dataclasses.field(default_factory=dict)

    def __reduce__(self) -> tuple[type[TableValues], tuple[pd.DataFrame, TableEncoder]]:
        """Pickle only the cells of the features."""
        arrays = {name: self._raw_columns[name].array for name in self.encoder.feature_names}
        return TableValues, (pd.DataFrame(arrays, copy=False), self.encoder)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """One display column for each number, date and category level."""
        rows = np.unique(np.linspace(0, len(self.frame) - 1, _SAMPLE_SIZE).astype(int))
        feature_names = set(self.encoder.feature_names)
        columns = []
        for field in self._fields:
            values, distinct_cells = self._parse_rows(field, rows), set()
            if field.levels or not (values * (values - 1) > 0).any():  # else they are no words
                cells = self._raw_columns[field.name].array.take(rows)
                distinct_cells = set(cells[~cells.isna()].tolist())
            for column in describe_field(field, values, distinct_cells):
                columns.append(replace(column, is_feature=field.name in feature_names))
        return tuple(columns)

    def take_rows(self, rows: IndexArray) -> FloatArray:
        """Return the parsed values of `rows`, with categories one-hot encoded."""
        blocks = []
        for field in self._fields:
            values = self._parse_rows(field, rows)[:, None]
            if field.kind == "category":
                values = np.where(np.isnan(values), np.nan, values == field.scores)
            blocks.append(values)
        return np.hstack(blocks, dtype=float)

    def get_cells(self, rows: IndexArray, fields: Collection[str]) -> dict[str, pd.Series]:
        """Return the unparsed cells of `rows` for the shown columns and scalar feature `fields`."""
        names = {*fields} & {*self.encoder.feature_names} | self.shown_columns.keys()
        return {name: column.iloc[rows] for name, column in self._exposed.items() if name in names}

    @cached_property
    def _exposed(self) -> dict[str, pd.Series]:
        feature_names = self.encoder.feature_names
        names = {*feature_names, *map(get_base_name, feature_names), *self.shown_columns}
        columns = zip(deduplicate_names(self.frame.columns), self.frame.items(), strict=True)
        return self.shown_columns | {name: column for name, (_, column) in columns if name in names}

    @cached_property
    def _raw_columns(self) -> dict[str, pd.Series]:
        arrays = {name: column.array for name, column in self._exposed.items()}
        return expand_columns(pd.DataFrame(arrays, copy=False))

    @cached_property
    def _fields(self) -> list[Field]:
        feature_names = {get_base_name(name) for name in self.encoder.feature_names}
        with capture_warnings():
            inferred = [
                infer_field(name, column, self.encoder.missing, is_explicit=False)[0]
                for name, column in self._raw_columns.items()
                if get_base_name(name) not in feature_names
            ]
        return [*self.encoder.fields, *(field for field in inferred if isinstance(field, Field))]

    def _parse_rows(self, field: Field, rows: IndexArray) -> FloatArray:
        if len(self.frame) <= _MAX_CACHED_ROWS:
            return self._parsed_columns[field.name][rows]
        return self._parse_cells(field, self._raw_columns[field.name].iloc[rows])

    @cached_property
    def _parsed_columns(self) -> dict[str, FloatArray]:
        return {
            field.name: self._parse_cells(field, self._raw_columns[field.name])
            for field in self._fields
        }

    def _parse_cells(self, field: Field, column: pd.Series) -> FloatArray:
        try:
            with capture_warnings():  # the fit has already reported the invalid cells
                return field.parse_column(column, self.encoder.missing)
        except ValueError:  # most cells in these rows are invalid
            return np.full(len(column), np.nan)


def describe_field(
    field: Field, values: FloatArray, cells: Collection[object] = ()
) -> Iterator[Column]:
    """Yield the display columns of `field`, given a sample of its `values` and raw `cells`."""
    texts = sorted(format_level(cell) for cell in cells if isinstance(cell, str | bool | np.bool_))
    key_to_text = {normalize_level(text): text for text in texts}
    if field.kind in ("category", "tick"):
        yield from (Column(field.name, "share", level) for level in field.levels)
    elif field.kind == "date":
        yield Column(field.name, "date")
    elif field.levels == tuple(YES_NO) or (texts and key_to_text.keys() <= YES_NO.keys()):
        yield Column(field.name, "share")
    elif field.levels:
        # Each score is labeled with the synonym that occurs in the table, or else the first.
        pairs = list(zip(field.scores, field.levels, strict=True))
        observed = {score: key_to_text[level] for score, level in pairs if level in key_to_text}
        labels = dict(pairs[::-1]) | observed
        yield Column(field.name, "ordered", ordinal_labels=tuple(sorted(labels.items())))
    else:
        present = values[~np.isnan(values)]
        is_year = ((present >= _MIN_YEAR) & (present <= _MAX_YEAR) & (present % 1 == 0)).all()
        has_year_name = _YEAR_NAME.search(normalize_name(field.name))
        yield Column(field.name, "year" if is_year and has_year_name else "number")
