"""Column names, and the expansion of vector-valued columns to one column per element."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eigencut.errors import Message, format_option
from eigencut.inputs.tables.cells import sample_cells
from eigencut.numerics.dense import copy_into
from eigencut.numerics.types import FloatArray

_ENTITY = (
    "cust(omer)?|client|user|member|acct|account|order|invoice|emp(loyee)?|patient|student|"
    "subject|respondent|record|case|ticket|policy|product|item|store|session|transaction|phone"
)
_LABEL_COLUMN_NAME = re.compile(r"(previous_)*cluster(_name)?(\.\d+)?")
_EXTRA_COLUMN_NAME = re.compile(r"(previous_)*(confidence|outlier|level_\d+)")
_ID_NAME = re.compile(
    r"(.* )?(id|uid|zip|zipcode|postcode|phone)|id .*|index|idx|row( names?| number)?|unnamed 0|"
    rf"(serial|s|sr|sl) (no|number)|(.* )?({_ENTITY}) ?(id|no|nr|num|number|code|key)|"
    r".*(编号|編號|序号|序號)"
)
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_DECIMAL = r"[-+]?\d+\.\d+(?:[eE][-+]?\d+)?"
# Without brackets each element needs a decimal point: ``1,234`` and ``1 234.5`` are scalars.
# Unlike brackets, as in ``(0, 9]``, denote an interval.
_VECTOR = re.compile(
    r"\s*(?!\(.*\]\s*$|\[.*\)\s*$)"
    rf"(?:(?:POINT ?Z? ?)?[\[({{]\s*{_NUMBER}(?:[,;\s]+{_NUMBER})+\s*[\])}}]"
    rf"|{_DECIMAL}(?:[,;\s]+{_DECIMAL})+)\s*"
)
_PUNCTUATION = str.maketrans(dict.fromkeys("POINTZ[](){},;", " "))
_PROBE_COUNT = 5  # cells tested for a vector, because the first may be a missing marker
_ELEMENT_NAME = re.compile(r"(.*)\[\d+\]", re.DOTALL)


def normalize_name(name: str) -> str:
    """Return `name` as lowercase words: ``CustomerID`` and ``customer_id`` give ``customer id``."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\W_]+", " ", spaced).strip().casefold()


def find_name(name: str, names: Sequence[str]) -> str | None:
    """Return the exact match of `name` in `names`, or the only one up to case and punctuation."""
    if name in names:
        return name
    key = normalize_name(name).replace(" ", "")
    matches = [
        candidate for candidate in names if normalize_name(candidate).replace(" ", "") == key
    ]
    return matches[0] if len(matches) == 1 else None


def match_fitted_names(fitted_names: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the match in `names` of each of `fitted_names`, or raise ValueError."""
    exact_names = set(names)
    matches = [name if name in exact_names else find_name(name, names) for name in fitted_names]
    if absent := [name for name, match in zip(fitted_names, matches, strict=True) if match is None]:
        raise ValueError(
            f"The new rows lack columns that the model was fitted on: {format_names(absent)}. "
            f"Available columns: {format_names(names)}."
        )
    return [match for match in matches if match is not None]


def deduplicate_names(names: Iterable[object]) -> list[str]:
    """Return `names` as strings, with duplicates numbered as in pandas: ``a``, ``a.1``."""
    suffixes: dict[str, int] = {}
    for original in map(str, names):
        name = original
        while name in suffixes:
            suffixes[original] += 1
            name = f"{original}.{suffixes[original]}"
        suffixes[name] = 0
    return list(suffixes)


def select_columns(
    frame: pd.DataFrame, requested: Iterable[object], option_name: str
) -> dict[str, pd.Series]:
    """Return the `requested` columns by unique name. An error refers to `option_name`."""
    names, columns = deduplicate_names(frame.columns), {}
    for name in map(str, requested):
        if (match := find_name(name, names)) is None:
            problem = f"there is no column {name!r}. Available columns: {format_names(names)}."
            raise ValueError(Message(t"{format_option(option_name)}: {problem}"))
        columns[match] = frame.iloc[:, names.index(match)]
    return columns


def format_names(names: Sequence[str], limit: int = 20) -> str:
    """Join `names` with commas, and abbreviate the list if it is longer than `limit`."""
    return ", ".join(names) if len(names) <= limit else f"{', '.join(names[:5])}, ... {names[-1]}"


def find_result_columns(names: Iterable[str]) -> list[str]:
    """Return the `names` that the command wrote: a label column and the extra ones after it."""
    result_names, follows_labels = [], False
    for name in names:
        is_extra = follows_labels and _EXTRA_COLUMN_NAME.fullmatch(name)
        if follows_labels := bool(is_extra or _LABEL_COLUMN_NAME.fullmatch(name)):
            result_names.append(name)
    return result_names


def is_id_name(name: str) -> bool:
    """Return whether the column `name` suggests identifiers rather than quantities."""
    return bool(_ID_NAME.fullmatch(normalize_name(name)))


def is_zero_padded(cells: Sequence[object]) -> bool:
    """Return whether most `cells` are digit strings and some have leading zeros, like postcodes."""
    digits = [cell for cell in cells if isinstance(cell, str) and cell.isdigit()]
    has_leading_zero = any(len(cell) > 2 and cell[0] == "0" for cell in digits)
    return has_leading_zero and 2 * len(digits) > len(cells)


def expand_columns(frame: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the columns by unique name. A vector column ``v`` becomes ``v[0]``, ``v[1]``, ..."""
    columns = {}
    for name, (_, column) in zip(deduplicate_names(frame.columns), frame.items(), strict=True):
        if (vectors := _parse_vectors(column)) is None:
            columns[name] = column
        else:
            for i, values in enumerate(vectors.T):
                columns[f"{name}[{i}]"] = pd.Series(values, column.index, copy=False)
    return columns


def get_base_name(name: str) -> str:
    """Return `name` without an element index: ``v[3]`` gives ``v``."""
    return match[1] if (match := _ELEMENT_NAME.fullmatch(name)) else name


def _parse_vectors(column: pd.Series) -> FloatArray | None:
    """Return a matrix if most cells are sequences or text like ``[0.1, 0.2]``; others are NaN."""
    if column.dtype.kind not in "OU":
        return None
    cells = sample_cells(column) or column.dropna().iloc[:1].tolist()
    if not any(_split_vector(cell) is not None for cell in cells[:_PROBE_COUNT]):
        return None
    rows = [_split_vector(cell) for cell in column.tolist()]
    present = [row for row in rows if row is not None]
    if 2 * len(present) <= column.count():
        return None
    is_single = {getattr(row, "dtype", None) for row in present} == {np.dtype(np.float32)}
    dtype = np.float32 if is_single else float
    try:
        absent = np.full(np.shape(present[0]), np.nan, dtype)
        parsed = np.array([absent if row is None else row for row in rows], dtype)
    except ValueError, TypeError:  # non-numeric elements, or unequal lengths
        return None
    if parsed.ndim != 2 or parsed.size == 0:
        return None
    return copy_into(np.empty_like(parsed, order="F"), parsed)


def _split_vector(cell: object) -> ArrayLike | None:
    if isinstance(cell, str):
        return cell.translate(_PUNCTUATION).split() if _VECTOR.fullmatch(cell) else None
    return cell if isinstance(cell, (list, tuple, np.ndarray)) else None
