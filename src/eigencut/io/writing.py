"""Writers of labeled rows: CSV, TSV, xlsx, JSON Lines, .npy, and single or partitioned Parquet."""

import gzip
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from eigencut.errors import emit_warning
from eigencut.inputs.conversion import Network
from eigencut.inputs.tables.columns import deduplicate_names
from eigencut.io.atomic import PathLike, is_stream, open_atomically, write_directory_atomically
from eigencut.io.cell_formatting import (
    format_cell,
    format_column,
    is_binary_column,
    is_declared_text,
    to_json_value,
    to_python_values,
)
from eigencut.io.formats.geojson import COLLECTION_KEY, write_geojson
from eigencut.io.network_writing import NETWORK_WRITERS
from eigencut.numerics.chunks import ChunkedMatrix
from eigencut.numerics.parallel import use_threads
from eigencut.numerics.types import Array

if TYPE_CHECKING:
    from eigencut.inputs.chunked import RowGroups

# CSV cells that a spreadsheet evaluates (CSV injection). An @name and a signed amount are safe.
_FORMULA = r"(?s)^\s*([-+=].|@(.*(\w\(|\|.*!)|\$?[A-Z]{1,3}\$?\d+$))"
_SIGNED_AMOUNT = (
    r"^\s*[-+]([-\d\s.,;:'()%\p{Sc}]*(\d([eE][-+]?\d+)? ?[\p{L}%°/²³]*)?|(?i:inf|infinity|nan))\s*$"
)
# Numbers that a spreadsheet stores without losing a digit.
_EXACT_NUMBER = re.compile(r"-?(?=[\d.]{1,16}(?:[eE]|$))(0|[1-9]\d{0,14})(\.\d+([eE][-+]?\d\d?)?)?")
_XLSX_MAX_ROWS, _XLSX_MAX_COLUMNS, _XLSX_MAX_CELL_LENGTH = 1_048_575, 16_384, 32_767
SUMMARY_SUFFIXES = ".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"  # for a table of clusters
_CELLS_PER_CHUNK = 2**20
_MIN_CHUNK_ROWS = 500  # to amortize the cost per column of a wide table
_MARKER_FILE = "_eigencut"  # marks a directory as replaceable; Parquet readers skip "_" names
_OUTPUT_FILE_NAME = re.compile(rf"part-\d+\.parquet|{_MARKER_FILE}")


def append_label_columns(rows: pd.DataFrame, labels: Array, **extra_columns: Array) -> pd.DataFrame:
    """Append `labels` as "cluster", and `extra_columns`. Prefix clashing names with "previous_"."""
    for name, column in {"cluster": labels, **extra_columns}.items():
        backup_name = f"previous_{name}"
        while backup_name in rows.columns:
            backup_name = f"previous_{backup_name}"
        rows = rows.rename(columns={name: backup_name}).assign(**{name: column})
    return rows


def validate_output_format(
    path: PathLike, row_count: int = 0, is_network: bool = True, has_cells: bool = True
) -> None:
    """Raise ValueError if the format of `path` is unknown or cannot represent the input."""
    suffix = _get_format_suffix(Path(path))
    if suffix in NETWORK_WRITERS and not is_network:
        raise ValueError(f"Cannot write {path}: the input is not a network. Use .csv.")
    if is_h5ad_output(path):
        if has_cells:
            return
        raise ValueError(
            f"Cannot write {path}: that needs a .h5ad or 10x input, and is not supported by "
            "cocluster. Use .csv."
        )
    if suffix not in (writers := _TABLE_WRITERS | NETWORK_WRITERS):
        suffixes = ", ".join(filter(None, [*writers, ".h5ad"]))
        raise ValueError(f"Cannot write {path}: the file name must end in one of {suffixes}.")
    if suffix == ".xlsx" and row_count > _XLSX_MAX_ROWS:
        raise ValueError(f"Cannot write {path}: xlsx allows {_XLSX_MAX_ROWS:,} rows. Use .csv.")


def write_table(table: pd.DataFrame, path: PathLike, network: Network | None = None) -> None:
    """Write `table` atomically in the format of `path`. GraphML and GEXF require `network`."""
    validate_output_format(path, len(table), network is not None, has_cells=False)
    suffix = _get_format_suffix(Path(path))
    if suffix == ".geojson" and COLLECTION_KEY not in table.attrs:
        raise ValueError(f"Cannot write {path}: the input is not GeoJSON. Use .csv.")
    with open_atomically(path) as file:
        if suffix in _TABLE_WRITERS:
            _TABLE_WRITERS[suffix](table, file)
        else:
            assert network is not None
            NETWORK_WRITERS[suffix](table, network, file)


def is_h5ad_output(path: PathLike) -> bool:
    """Return whether `path` denotes an AnnData file, which `formats.h5ad` writes."""
    return _get_format_suffix(Path(path)) == ".h5ad"


def _get_format_suffix(path: Path) -> str:
    return "".join(path.suffixes[-2:] if path.suffix.lower() == ".gz" else [path.suffix]).lower()


def write_csv(
    table: pd.DataFrame, file: BinaryIO | gzip.GzipFile, separator: str = ",", escape: bool = False
) -> None:
    """Write UTF-8 CSV with minimal quoting, several times faster than pandas.

    If `escape` is set, prefix an apostrophe to each cell that a spreadsheet would evaluate.
    """
    _warn_binary_columns(table)
    formula_count = 0

    def escape_cells(cells: pa.Array) -> pa.Array:
        nonlocal formula_count
        if escape and (is_formula := _detect_formulas(cells)).true_count:
            formula_count += is_formula.true_count
            cells = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
        return _quote_cells(cells, separator)

    names = escape_cells(format_column(pd.Series(list(map(str, table.columns)), dtype=object)))
    file.write((separator.join(names.to_pylist()) + "\n").encode())
    text_indices = [index for index, dtype in enumerate(table.dtypes) if dtype.kind not in "iuf"]
    for chunk in _iter_row_chunks(table):
        columns = [format_column(column) for _, column in chunk.items()]
        if text_indices:  # in one array, since each call compiles its regular expression
            texts = escape_cells(pa.concat_arrays([columns[index] for index in text_indices]))
            for position, index in enumerate(text_indices):
                columns[index] = texts.slice(position * len(chunk), len(chunk))
        lines = pc.binary_join_element_wise(*columns, separator)
        file.write(("\n".join(lines.to_pylist()) + "\n").encode())
    if formula_count:
        emit_warning(
            "Cells that a spreadsheet would evaluate as formulas were escaped with an apostrophe: "
            f"{formula_count:,}. Standard output and .xlsx leave them unchanged."
        )


def _iter_row_chunks(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    chunk_size = max(_CELLS_PER_CHUNK // table.shape[1], _MIN_CHUNK_ROWS)
    return (table.iloc[start : start + chunk_size] for start in range(0, len(table), chunk_size))


def _detect_formulas(cells: pa.Array) -> pa.Array:
    """Return the mask of the `cells` that a spreadsheet would evaluate."""
    if not (is_formula := pc.match_substring_regex(cells, _FORMULA)).true_count:
        return is_formula
    return pc.and_not(is_formula, pc.match_substring_regex(cells, _SIGNED_AMOUNT))


def _warn_binary_columns(table: pd.DataFrame) -> None:
    if names := ", ".join(str(name) for name, column in table.items() if is_binary_column(column)):
        emit_warning(f"Binary columns were encoded as base64: {names}. Parquet preserves them.")


def _quote_cells(cells: pa.Array, separator: str) -> pa.Array:
    if not (needs_quotes := pc.match_substring_regex(cells, f'["\r\n{separator}]')).true_count:
        return cells
    escaped_cells = pc.replace_substring(cells, '"', '""')
    return pc.if_else(needs_quotes, pc.binary_join_element_wise('"', escaped_cells, '"', ""), cells)


def _write_gzip_csv(table: pd.DataFrame, file: BinaryIO) -> None:
    with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file) as stream:
        write_csv(table, stream, escape=True)


def _write_xlsx(table: pd.DataFrame, file: BinaryIO) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if table.shape[1] > _XLSX_MAX_COLUMNS:
        raise ValueError(f"xlsx allows {_XLSX_MAX_COLUMNS:,} columns. Write .csv instead.")
    _warn_binary_columns(table)
    names = [str(name) for name in table.columns]
    columns = [format_column(column).to_pylist() for _, column in table.items()]
    for name, texts in zip(names, columns, strict=True):
        _validate_cell_lengths(name, texts)
        if any(map(ILLEGAL_CHARACTERS_RE.search, (name, *texts))):
            emit_warning(f"Removed control characters from {name!r}: xlsx forbids them. Use .csv.")
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("clusters")

    def create_cell(text: str, force_text: bool = False) -> object:
        if not force_text and _EXACT_NUMBER.fullmatch(text):
            return float(text)
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("", text))
        cell.data_type = "s"  # a string, even if it starts with "="
        return cell if text else None

    sheet.append([*map(create_cell, names)])
    is_text_column = [is_declared_text(column) for _, column in table.items()]
    for row in zip(*columns, strict=True):
        sheet.append([*map(create_cell, row, is_text_column, strict=True)])
    workbook.save(buffer := io.BytesIO())  # after a failed write, openpyxl leaves its zip open
    file.write(buffer.getbuffer())


def _validate_cell_lengths(column_name: str, texts: list[str]) -> None:
    if max(map(len, texts), default=0) > _XLSX_MAX_CELL_LENGTH:
        row = next(row for row, text in enumerate(texts) if len(text) > _XLSX_MAX_CELL_LENGTH)
        raise ValueError(
            f"xlsx allows {_XLSX_MAX_CELL_LENGTH:,} characters per cell, but {column_name!r} has "
            f"{len(texts[row]):,} in row {row + 1}. Write .csv, .parquet or .jsonl instead."
        )


def _infer_numeric_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Deduplicate column names, and convert string columns to numbers where that is lossless."""
    table = table.set_axis(deduplicate_names(table.columns), axis=1)
    for name, column in table.items():
        if not is_declared_text(column) and pd.api.types.infer_dtype(column) == "string":
            cells = column.mask(column.isin(["", "NA", "?"]))
            if cells.notna().any() and all(map(_EXACT_NUMBER.fullmatch, cells.dropna())):
                table[name] = pd.to_numeric(cells, dtype_backend="numpy_nullable")
    return table


def _write_parquet(table: pd.DataFrame, file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    table = _infer_numeric_columns(table)
    arrow_table = pa.table({name: _to_arrow_array(column) for name, column in table.items()})
    # Without this metadata, pandas reads an integer column that contains nulls as floats.
    nullable_ints = {
        name: pd.Series(dtype=str(column.type).title().replace("Uint", "UInt"))
        for name, column in zip(arrow_table.column_names, arrow_table.columns, strict=True)
        if pa.types.is_integer(column.type) and column.null_count
    }
    metadata = pa.Schema.from_pandas(pd.DataFrame(nullable_ints), preserve_index=False).metadata
    pq.write_table(arrow_table.replace_schema_metadata(metadata if nullable_ints else None), file)


def _to_arrow_array(column: pd.Series) -> pa.Array:
    """Convert `column` to a single Arrow type, falling back to strings."""
    try:
        cells = pa.array(column, from_pandas=True)
        if "struct<>" not in str(cells.type):  # Parquet cannot store an empty struct
            return cells
    except UnicodeError:
        return format_column(column)
    except pa.ArrowException, OverflowError:
        pass
    emit_warning(f"Column {column.name!r} fits no single Parquet type and was written as strings.")
    return pa.array([*map(format_cell, to_python_values(column))], pa.string())


def _write_json_lines(table: pd.DataFrame, file: BinaryIO) -> None:
    """Write JSON Lines at full precision; pandas rounds to 15 decimals."""
    _warn_binary_columns(table)
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    for chunk in _iter_row_chunks(_infer_numeric_columns(table)):
        names = list(chunk.columns)
        columns = (map(to_json_value, to_python_values(column)) for _, column in chunk.items())
        records = (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
        file.write("".join(encode(record) + "\n" for record in records).encode(errors="replace"))


_TABLE_WRITERS: dict[str, Callable[[pd.DataFrame, BinaryIO], object]] = {
    **dict.fromkeys([".csv", ".txt", ""], partial(write_csv, escape=True)),
    ".csv.gz": _write_gzip_csv,
    ".tsv": partial(write_csv, separator="\t", escape=True),
    ".xlsx": _write_xlsx,
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
    ".geojson": write_geojson,
    ".npy": lambda table, file: np.save(file, table["cluster"].to_numpy()),
}


def is_directory_output(path: str | None) -> bool:
    """Return whether the output `path` of a chunked input denotes a directory of Parquet parts."""
    if path is None or is_stream(path):
        return False
    return Path(path).suffix.lower() in ("", ".parquet") or Path(path).is_dir()


def validate_output_directory(path: str, protected_paths: Iterable[str] = ()) -> Path:
    """Return the resolved `path`. Raise ValueError unless a directory can safely replace it."""
    target = Path(os.path.realpath(path))
    for protected in map(Path, map(os.path.realpath, protected_paths)):
        if target.is_relative_to(protected) or protected.is_relative_to(target):
            raise ValueError(f"Cannot write {path}: it overlaps {protected}. Specify another path.")
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise ValueError(f"Cannot write {path}: {target.parent} is not a writable directory.")
    names = os.listdir(target) if target.is_dir() else []
    is_previous_output = _MARKER_FILE in names and all(map(_OUTPUT_FILE_NAME.fullmatch, names))
    if target.is_file() or (names and not is_previous_output):
        raise ValueError(
            f"Cannot write a Parquet directory at {path}: the path already exists and is not a "
            "previous output. Remove it, or specify another path."
        )
    return target


def write_partitions(matrix: ChunkedMatrix, labels: Any, path: str, **extra_columns: Any) -> None:
    """Atomically write one Parquet file per part of `matrix`, with `labels` and `extra_columns`."""
    splits = zip(matrix.partitions, *map(matrix.split_values, extra_columns.values()), strict=True)
    parts = [(part, dict(zip(extra_columns, columns, strict=True))) for part, *columns in splits]
    with use_threads(), write_directory_atomically(validate_output_directory(path)) as directory:
        digit_count = max(5, len(str(len(matrix.partitions))))
        replace(matrix, partitions=parts).map_partitions(
            partial(_write_part, directory, digit_count), labels
        )
        (directory / _MARKER_FILE).touch()


def _write_part(
    directory: Path,
    digit_count: int,
    task: tuple[RowGroups, dict[str, Array]],
    labels: Array,
    index: int,
) -> None:
    """Stream the part in `task` to a Parquet file, appending `labels` and the task's columns."""
    import pyarrow.parquet as pq

    part: RowGroups = task[0]
    extra_columns, writer, start = task[1], None, 0
    empty_columns = {name: column[:0] for name, column in extra_columns.items()}
    with ExitStack() as stack:
        for batch in part.iter_batches():
            header = pd.DataFrame(columns=batch.schema.names)
            names = list(append_label_columns(header, labels[:0], **empty_columns))
            for name, column in {"cluster": labels, **extra_columns}.items():
                batch = batch.append_column(name, pa.array(column[start : start + len(batch)]))
            batch = batch.rename_columns(names).replace_schema_metadata()
            if writer is None:
                path = directory / f"part-{index:0{digit_count}}.parquet"
                writer = stack.enter_context(pq.ParquetWriter(path, batch.schema))
            writer.write_batch(batch)
            start += len(batch)
