"""The names and cells of the rows that the report lists."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from eigencut.graph.row_mapping import find_nonempty_nodes
from eigencut.inputs.columns import Column, format_number, format_single_line
from eigencut.inputs.tables.values import TableValues
from eigencut.numerics.sampling import sample_clusters
from eigencut.numerics.types import IndexArray
from eigencut.result.fit import Fit
from eigencut.result.observations import RestoredValues, compute_profile
from eigencut.result.row_selection import find_typical_rows
from eigencut.result.rows import InMemoryRowMap
from eigencut.views.report.levels import rank_columns

MAX_FIELDS, MAX_SEARCHED_FIELDS = 8, 200  # the most distinctive ones
MAX_CELL_LENGTH, MAX_NAME_LENGTH = 40, 100
TYPICAL_COUNT, BORDERLINE_COUNT = 4, 2
BORDERLINE_CONFIDENCE = 0.8  # exclusive upper bound


class Member(NamedTuple):
    """The formatted name and cells of one row."""

    name: str
    cells: list[str]


@dataclass(frozen=True)
class MemberTable:
    """Formats the rows of a fit or, if its input was chunked, the representatives."""

    fit: Fit

    @cached_property
    def row_map(self) -> InMemoryRowMap:
        """The map from listed rows to nodes."""
        row_map = self.fit.representatives.row_map
        assert isinstance(row_map, InMemoryRowMap)
        return row_map

    @property
    def has_input_rows(self) -> bool:
        """Whether the listed rows are the input's rows, in input order."""
        return not (self.fit.nodes.is_sampled and self.row_map.points is None)

    @cached_property
    def name_heading(self) -> str:
        """The table column that supplies the row names, or else the schema's noun for a row."""
        return str(self.fit.config.given.get("id_column", self.fit.schema.noun))

    @cached_property
    def header(self) -> list[str]:
        """The headings of a row's name and cells."""
        fields = self.name_heading, *self._format_columns(np.zeros(1, int))
        return [format_single_line(field, MAX_CELL_LENGTH) for field in fields]

    def sample_rows(self, level: Fit, count: int) -> IndexArray:
        """Draw about `count` rows, stratified by cluster, with 10 of each if `count` allows."""
        sizes, codes = level.representatives.sizes, level.representatives.flat_codes
        quotas = np.diff(np.rint(np.cumsum(sizes) * count / sizes.sum()), prepend=0)
        quotas = np.maximum(quotas, min(10, count // (2 * level.n_clusters)))
        return np.unique(np.concatenate(sample_clusters(codes, quotas)))  # strata may share a row

    def format_names(self, rows: IndexArray) -> list[str]:
        """Return the display name of each of `rows`."""
        if not self.has_input_rows:
            return ["a representative"] * len(rows)
        return [
            format_single_line(self.fit.schema.format_row_name(row), MAX_NAME_LENGTH)
            for row in rows.tolist()
        ]

    def format_cells(self, rows: IndexArray) -> list[list[str]]:
        """Return the cells of each of `rows`, in the order of `header`."""
        columns = self._format_columns(rows).values()
        return [[column[index] for column in columns] for index in range(len(rows))]

    def format_exact_cells(self, rows: IndexArray) -> dict[str, list[str]]:
        """Return the unrounded cells of `rows` in every table column that the report may show."""
        if not isinstance(table := self.fit.schema.original_values, TableValues):
            return {}
        cells = table.get_cells(rows, self._ranked_fields[:MAX_SEARCHED_FIELDS])
        return {
            name: column.astype(str).fillna("").str[:MAX_NAME_LENGTH].tolist()
            for name, column in cells.items()
        }

    def select_examples(self, level: Fit, count: int) -> list[tuple[list[Member], list[Member]]]:
        """Return disjoint lists of typical and borderline rows for the first `count` clusters."""
        nodes, first_rows = find_nonempty_nodes(
            self.row_map.row_to_node, len(level.node_confidence)
        )
        confidence = level.node_confidence[nodes]
        order = np.argsort(confidence, kind="stable")
        candidates = first_rows[order[: (confidence < BORDERLINE_CONFIDENCE).sum()]]
        labels, groups = level.representatives.flat_codes[candidates], []
        for cluster, typical in enumerate(find_typical_rows(level.representatives)[:count]):
            borderline = candidates[labels == cluster][: min(BORDERLINE_COUNT, len(typical) // 2)]
            groups += [typical[~np.isin(typical, borderline)][:TYPICAL_COUNT], borderline]
        rows = np.concatenate(groups)
        members = map(Member, self.format_names(rows), self.format_cells(rows), strict=True)
        examples = [[next(members) for _ in group] for group in groups]
        return list(zip(examples[::2], examples[1::2], strict=True))

    @cached_property
    def _ranked_fields(self) -> list[str]:
        profile = compute_profile(self.fit)
        return list(dict.fromkeys(profile.columns[j].field for j in rank_columns(profile)))

    def _format_columns(self, rows: IndexArray) -> dict[str, list[str]]:
        """Return the cells of `rows` by field: from the table, or by inverting the transform."""
        schema, nodes, row_points = self.fit.schema, self.fit.nodes, self.row_map.points
        if isinstance(schema.original_values, TableValues):
            return self._format_table_columns(schema.original_values, rows)
        if not schema.has_input_columns or nodes.feature_transform is None:
            return {}
        restored = RestoredValues(
            schema, nodes.feature_transform, nodes.points if row_points is None else row_points
        )
        if not restored.is_exact or (schema.captions and not schema.has_column_names):
            return {}
        values = restored.take_rows(self.row_map.row_to_node[rows] if row_points is None else rows)
        fields: dict[str, list[str]] = {}
        for column, numbers in zip(restored.columns, values.T, strict=True):
            if column.field in self._ranked_fields[:MAX_FIELDS]:
                cells = fields.setdefault(column.field, [""] * len(rows))
                cells[:] = map(partial(_decode_cell, column), numbers.tolist(), cells, strict=True)
        return fields

    def _format_table_columns(self, table: TableValues, rows: IndexArray) -> dict[str, list[str]]:
        return {
            name: [_format_cell(cell) for cell in column.astype(object).where(column.notna(), "")]
            for name, column in table.get_cells(rows, self._ranked_fields[:MAX_FIELDS]).items()
        }


def _decode_cell(column: Column, value: float, default: str) -> str:
    """Format `value`; a one-hot `column` gives its category if set, and otherwise `default`."""
    if column.level is not None:
        return format_single_line(column.level, MAX_CELL_LENGTH) if value > 0.5 else default
    return _format_cell(value) if column.kind == "number" else column.format_value(value)


def _format_cell(cell: object) -> str:
    if isinstance(cell, float | np.floating):
        number = float(cell)
        return format_number(number if abs(number) >= 1e4 else float(f"{number:.6g}"))
    return format_single_line(str(cell).removesuffix(" 00:00:00"), MAX_CELL_LENGTH)
