"""Selection of a table's feature columns, and inference of their kinds and units."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from eigencut.errors import Message, format_option
from eigencut.inputs.tables.bands import sort_bands
from eigencut.inputs.tables.cells import (
    NONRESPONSES,
    count_levels,
    encode_cells,
    find_ordinal_scale,
    format_level,
    is_labeled_scale,
    normalize_level,
    sample_cells,
)
from eigencut.inputs.tables.columns import (
    find_name,
    find_result_columns,
    format_names,
    get_base_name,
    is_id_name,
    is_zero_padded,
    normalize_name,
)
from eigencut.inputs.tables.dates import COMPACT_FORMAT, has_compact_dates, infer_date_format
from eigencut.inputs.tables.fields import Field, warn_invalid_cells
from eigencut.inputs.tables.number_formats import NumberFormat, ParsedNumbers, infer_number_format
from eigencut.numerics.types import Array, FloatArray, IndexArray

WIDE_TABLE = 16  # minimum column count
_MAX_RANGE_RATIO = 10  # between columns that have the same unit
_MAX_LEVELS = 32  # each is a coordinate, and rarer levels add little variance
_MAX_INVALID_RATIO = 0.1  # words per number in a column, above which they are no stray cells
_MAX_SCORES = 11  # a scale from 0 to 10
_MIN_TEXT_WORDS = 4  # names have fewer
_MIN_TEXT_EXTRA_BYTES = 20  # UTF-8 bytes minus characters: ten characters of an unspaced script
_MAX_DISTINCT_FRACTION = 0.9  # of 100 cells; at most 0.82 if the kept levels cover half the rows

_TIME_OF_DAY = re.compile(r"\d{1,2}[:.]\d\d[\d:.]*( ?[AaPp][Mm])?")
_LATITUDE, _LONGITUDE = "lat|latitude", "lon|lng|long|longitude"
_GEOGRAPHIC_NAME = re.compile(rf"(.* )?(?:({_LATITUDE})|{_LONGITUDE})( deg| degrees| dd)?")
_AXIS_NAMES = {
    "space": re.compile(r"((pos|position|coord|point) )?[xyz]( (pos|position|coord|[mck]?m))?"),
    "globe": _GEOGRAPHIC_NAME,
    "map": re.compile(r"easting|northing"),
    "projection": re.compile(r"(pc|pca|umap|tsne|dim|emb|embedding) ?\d+"),
    "pixels": re.compile(r"(pixel|px) ?\d[\d ]*"),
}
_LATITUDE_FIRST = re.compile(rf"(.* )?(({_LATITUDE}) ?({_LONGITUDE})|gps|(geo)?location)( .*)?")
_LONGITUDE_FIRST = re.compile(rf"(.* )?(({_LONGITUDE}) ?({_LATITUDE})|geom|geometry|wkt)( .*)?")

# A field and its values, if already parsed; or the reason to exclude the column, and None.
type _Inference = tuple[Field | str, FloatArray | None]


def select_fields(
    columns: dict[str, pd.Series],
    missing: tuple[str, ...],
    requested: Sequence[str] | None,
    read_formats: Mapping[str, NumberFormat],
) -> tuple[list[Field], list[FloatArray], dict[str, list[str]]]:
    """Return the feature fields, their parsed values, and the excluded names by reason.

    If given, exactly the `requested` columns are features, even if they look like ids.
    `read_formats` has the formats in which `eigencut.read` has already parsed columns.
    """
    fields, field_values, excluded = [], [], defaultdict(list)
    result_names = find_result_columns(columns) if requested is None else []
    for name in columns if requested is None else _resolve_names(requested, list(columns)):
        if name in result_names:
            excluded["an earlier result"].append(name)
            continue
        is_explicit, read_format = requested is not None, read_formats.get(name)
        outcome, values = infer_field(name, columns[name], missing, is_explicit, read_format)
        if outcome == "row number" and len(columns) == 1:
            outcome = Field(name)
        if isinstance(outcome, Field):
            fields.append(outcome)
            values = outcome.parse_column(columns[name], missing) if values is None else values
            field_values.append(values)
        elif requested is None:
            excluded[outcome].append(name)
        else:
            problem = f"{name!r} cannot be a feature ({outcome})"
            raise ValueError(Message(t"{format_option('columns')}: {problem}. Remove it."))
    if not fields:
        reasons = "; ".join(f"{format_names(names)} ({key})" for key, names in excluded.items())
        problem = f"The table has no numeric or categorical column: {reasons or 'it is empty'}"
        suggestion = Message(
            "For texts, pass a list of strings; for an edge list, use read(path, graph=True).",
            "For texts, name their column with --text COL; for an edge list, use --graph.",
        )
        raise ValueError(Message(t"{problem}. {suggestion}"))
    return fields, field_values, excluded


def _resolve_names(requested: Sequence[str], names: list[str]) -> list[str]:
    """Return the `names` that match `requested`. A vector's name matches all of its elements."""
    elements = defaultdict(list)
    for name in names:
        elements[name].append(name)
        elements[get_base_name(name)].append(name)
    resolved = []
    for name in map(str, requested):
        if (match := find_name(name, list(elements))) is None:
            problem = f"there is no column {name!r}. Available columns: {format_names(names)}."
            raise ValueError(Message(t"{format_option('columns')}: {problem}"))
        resolved += elements[match]
    return list(dict.fromkeys(resolved))


def infer_field(
    name: str,
    column: pd.Series,
    missing: tuple[str, ...],
    is_explicit: bool,
    read_format: NumberFormat | None = None,
) -> _Inference:
    """Infer the field of `column`. `is_explicit` disables the heuristics that exclude a column."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        levels = [*map(format_level, column.cat.categories)]
        return _create_ranked_field(name, levels) if column.count() else "empty", None
    if has_compact_dates(name, column):
        return Field(name, "date", (COMPACT_FORMAT,), (0.0,)), None
    number_format = None
    if column.dtype != "category":
        number_format = infer_number_format(column, missing, read_format or NumberFormat())
    if number_format is None or (numbers := number_format.parse_column(column, missing)) is None:
        if (date_format := infer_date_format(column)) and column.count():
            return Field(name, "date", (date_format,), (0.0,)), None
        return _infer_text_field(name, column, missing, is_explicit)
    invalid = numbers.invalid_rows
    may_be_scale = len(invalid) and column.iloc[invalid[:100]].map(str).nunique() <= _MAX_SCORES
    levels_by_count = count_levels(*encode_cells(column), missing) if may_be_scale else {}
    if field := _infer_numbered_scale(name, levels_by_count):
        return field, None
    if may_be_scale and _is_word_list(column, numbers):
        return _infer_text_field(name, column, missing, is_explicit)
    if reason := _find_exclusion_reason(name, column, numbers, is_explicit):
        return reason, None
    warn_invalid_cells(name, column, invalid)
    return Field(name, number_format=number_format), numbers.values


def _is_word_list(column: pd.Series, numbers: ParsedNumbers) -> bool:
    """Return whether the numbers in `column` are only some of its levels, as in 4, f and r."""
    values, invalid = numbers
    present = values[~np.isnan(values)]
    word_count = column.iloc[invalid].map(str).nunique()
    return (
        len(invalid) > _MAX_INVALID_RATIO * len(present) and len(np.unique(present)) <= word_count
    )


def _infer_numbered_scale(name: str, levels: Collection[str]) -> Field | None:
    """Return an ordinal field if `levels` are bands such as ``18-24``, or labeled scores."""
    if len(levels) <= _MAX_LEVELS and (bands := sort_bands(levels)):
        return _create_ranked_field(name, bands)
    is_scale = len(levels) <= _MAX_SCORES + len(NONRESPONSES) and is_labeled_scale(levels)
    return Field(name, "ordered") if is_scale else None


def _create_ranked_field(name: str, levels: Sequence[str]) -> Field:
    return Field(name, "ordered", tuple(levels), tuple(map(float, range(1, len(levels) + 1))))


def _find_exclusion_reason(
    name: str, column: pd.Series, numbers: ParsedNumbers, is_explicit: bool
) -> str | None:
    """Return why the numeric `column` is not a feature, or None if it is one."""
    values, invalid = numbers
    values = values[~is_missing] if (is_missing := np.isnan(values)).any() else values
    if len(values) == 0:
        return "empty"
    if is_explicit:
        return None
    if (
        len(invalid) > _MAX_INVALID_RATIO * len(values)
        and column.iloc[invalid].map(str).nunique() > 2
    ):
        return f"numbers mixed with text, as in row {invalid[0] + 1}"  # notes are saved: no cell
    if not np.array_equal(values[:100], np.round(values[:100])):
        return None
    if name in ("", "#"):
        return "row number"
    if is_id_name(name) or (column.dtype.kind == "O" and is_zero_padded(sample_cells(column))):
        return "id"
    return "row number" if is_row_number(name, values) else None


def find_count_columns(sample: pd.DataFrame) -> list[str]:
    """Return the names of the columns of `sample` that hold whole numbers, other than ids."""
    numeric = sample.select_dtypes("number", exclude="timedelta")
    values = numeric.to_numpy(float, na_value=np.nan)
    names = numeric.columns[~(np.round(values) != values).any(axis=0)]
    result_names = find_result_columns(sample.columns)
    return [name for name in names if not (is_id_name(name) or name in result_names)]


def is_row_number(name: str, values: Array) -> bool:
    """Return whether `values` are consecutive and in order; 20 or more may be shuffled."""
    if len(values) < 5 or np.ptp(values) != len(values) - 1 or _find_space(name):
        return False
    return bool((np.diff(np.sort(values) if len(values) >= 20 else values) == 1).all())


def _infer_text_field(
    name: str, column: pd.Series, missing: tuple[str, ...], is_explicit: bool
) -> _Inference:
    cells = sample_cells(column)
    if any(isinstance(cell, list | tuple | dict | set | bytes | np.ndarray) for cell in cells):
        return "lists or binary data", None
    if is_id_name(name) and not is_explicit:
        return "id", None
    if cells and all(_TIME_OF_DAY.fullmatch(str(cell)) for cell in cells) and not is_explicit:
        return "time of day", None
    # Categories repeat within 100 cells. This test avoids counting a million distinct names.
    has_repeats = len(set(map(normalize_level, cells))) < _MAX_DISTINCT_FRACTION * len(cells)
    if len(cells) < 100 or has_repeats or is_explicit:
        encoded = encode_cells(column)
        counts = count_levels(*encoded, missing)
        outcome = _infer_from_levels(name, counts, len(column), is_explicit)
        if isinstance(outcome, Field):
            return outcome, outcome.score_levels(*encoded, missing)
        if outcome is not None:
            return outcome, None
    texts = list(map(str, cells)) or [""]
    word_count = np.mean([len(text.split()) for text in texts])
    extra_bytes = np.mean([len(text.encode()) - len(text) for text in texts])
    is_free_text = word_count >= _MIN_TEXT_WORDS or extra_bytes >= _MIN_TEXT_EXTRA_BYTES
    return "free text" if is_free_text else "names or too many values", None


def _infer_from_levels(
    name: str, counts: dict[str, int], row_count: int, is_explicit: bool
) -> Field | str | None:
    """Return a field, a reason for exclusion, or None if `counts` has too many rare levels."""
    total = sum(counts.values())
    if len(counts) == 1 and total < row_count:
        return Field(name, "tick", (*counts,), (1.0,))
    if len(counts) <= 1:
        return "constant" if total else "empty"
    if scale := find_ordinal_scale(counts):
        return Field(name, "ordered", tuple(scale), tuple(scale.values()))
    if field := _infer_numbered_scale(name, counts):
        return field
    levels = sorted(level for level in list(counts)[:_MAX_LEVELS] if counts[level] > 1)
    if not levels or (2 * sum(counts[level] for level in levels) < total and not is_explicit):
        return None
    return Field(name, "category", tuple(levels), tuple(map(float, range(len(levels)))))


def _find_space(name: str) -> str | None:
    """Return a key for the coordinate space of which the column `name` is an axis, if any."""
    if (base_name := get_base_name(name)) != name:
        return base_name + "[]"
    words = normalize_name(name)
    return next((space for space, pattern in _AXIS_NAMES.items() if pattern.fullmatch(words)), None)


def group_axes(names: Sequence[str]) -> IndexArray:
    """Return a group index for each of `names`. The axes of one space share a group."""
    groups: dict[str | int, int] = {}
    keys = (_find_space(name) or index for index, name in enumerate(names))
    return np.array([groups.setdefault(key, len(groups)) for key in keys])


def mark_geographic_fields(fields: Sequence[Field], sample: FloatArray) -> list[Field]:
    """Return `fields` with latitude and longitude pairs marked, by name and range in degrees."""
    latitudes: dict[str, int] = {}
    longitudes: dict[str, int] = {}
    indices = {field.name: j for j, field in enumerate(fields) if field.kind == "number"}
    for name, j in indices.items():
        base = get_base_name(name)
        if name == base and (match := _GEOGRAPHIC_NAME.fullmatch(normalize_name(name))):
            (latitudes if match[2] else longitudes)[match[1]] = j
        elif name == f"{base}[1]" and f"{base}[0]" in indices and f"{base}[2]" not in indices:
            if _LATITUDE_FIRST.fullmatch(normalize_name(base)):
                latitudes[base], longitudes[base] = indices[f"{base}[0]"], j
            elif _LONGITUDE_FIRST.fullmatch(normalize_name(base)):
                latitudes[base], longitudes[base] = j, indices[f"{base}[0]"]
    marked, previous = list(fields), -1
    for prefix, latitude in latitudes.items():
        longitude = longitudes.get(prefix, -1)
        # `CoordinateLayout` pairs them in order, so a pair that is out of order stays planar.
        if longitude > previous and not (abs(sample[:, [latitude, longitude]]) > (90, 360)).any():
            marked[latitude] = replace(fields[latitude], kind="latitude")
            marked[longitude], previous = replace(fields[longitude], kind="longitude"), longitude
    return marked


def compute_ranges(points: FloatArray) -> FloatArray:
    """Return the range of the central 98% of each column of `points`, ignoring NaN."""
    sample = np.sort(points[:: max(len(points) // 5000, 1)], axis=0)  # NaN sorts last
    last = np.maximum(np.count_nonzero(~np.isnan(sample), axis=0) - 1, 0)
    trim, columns = np.where(last >= 20, last // 100 + 1, 0), np.arange(sample.shape[1])
    return sample[last - trim, columns] - sample[trim, columns]


def has_mixed_units(points: FloatArray, names: Sequence[str]) -> bool:
    """Return whether the column with the largest trimmed range would dominate distances.

    A wide table always has some small ranges, so its lowest quartile is ignored, and it passes if
    half its ranges are near the largest, as for pixels. Two or three unnamed columns are usually
    coordinates, and need a larger ratio.
    """
    groups = group_axes(names)
    ranges = np.zeros(groups.max() + 1)
    np.fmax.at(ranges, groups, compute_ranges(points))
    ranges = ranges[ranges > 0]
    is_wide = len(ranges) >= WIDE_TABLE
    if len(ranges) < 2 or (is_wide and 2 * np.median(ranges) > ranges.max()):
        return False
    min_range = np.quantile(ranges, 0.25 if is_wide else 0)
    is_unnamed = len(names) <= 3 and all(name.removeprefix("column ").isdigit() for name in names)
    return bool(ranges.max() > min_range * _MAX_RANGE_RATIO ** (2 if is_unnamed else 1))
