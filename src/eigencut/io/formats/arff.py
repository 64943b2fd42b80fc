"""Reader of Weka's ARFF. SciPy's rejects string attributes and is many times slower."""

import csv
import io
import re

import pandas as pd

from eigencut.errors import emit_warning
from eigencut.inputs.constraints import WEIGHT_COLUMN_KEY
from eigencut.inputs.tables.cells import describe_cells
from eigencut.inputs.tables.columns import deduplicate_names
from eigencut.io.sources import FileSource, ReadOptions, Table

# A quote or a percent sign inside an unquoted word, as in O'Hara or 5%, is an ordinary character.
_STRING_OR_COMMENT = re.compile(
    r"""'(?<![^\s,{]')(?:\\.|[^'\\\n])*'|"(?<![^\s,{]")(?:\\.|[^"\\\n])*"|%(?<!\S%).*"""
)
_ESCAPE = re.compile(r"\\(?:([0-3]?[0-7]{1,2})|u([0-9a-fA-F]{4})|(.))")
_CONTROL_CHARACTERS = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_ATTRIBUTE = re.compile(r"(?im)^[ \t]*@attribute\s+([^\s{]+)\s*(\{[^}]*\}|\S+)[ \t]*(.*)")
_INSTANCE_WEIGHT = re.compile(r"(?m)(?:,[ \t]*)?\{[ \t]*([^\s{}]+)[ \t]*\}[ \t]*$")
_SPARSE_ROW = re.compile(r"(?m)^[ \t]*\{([^{}\n]*)\}")
_MAX_EXPANDED_CELLS = 200_000_000
_JAVA_DATE_TOKEN = re.compile(r"'((?:[^']|'')*)'|([A-Za-z])\2*")
# Java's SimpleDateFormat letters. A key of one letter also applies to its other repeat counts.
_DATE_DIRECTIVES = {
    "y": "%Y",
    "yy": "%y",
    "M": "%m",
    "MMM": "%b",
    "MMMM": "%B",
    "d": "%d",
    "D": "%j",
    "E": "%a",
    "EEEE": "%A",
    "H": "%H",
    "h": "%I",
    "a": "%p",
    "m": "%M",
    "s": "%S",
    "S": "%f",
    "z": "%Z",
    "Z": "%z",
    "X": "%z",
}


def read_arff(source: FileSource, read_options: ReadOptions) -> Table:
    """Read dense or sparse ARFF. Instance weights become a column that supplies `sample_weight`."""
    text, strings = _extract_strings(source.read_text())
    header, *data_section = re.split(r"(?im)^[ \t]*@data\b.*$", text, maxsplit=1)
    if not data_section or not (attributes := _ATTRIBUTE.findall(header)):
        raise ValueError("an ARFF file requires @attribute lines followed by @data.")
    if (body := data_section[0].lstrip()).startswith("{"):
        body = _expand_sparse_rows(body, [type_name for _, type_name, _ in attributes])
    if any(type_name.lower() == "relational" for _, type_name, _ in attributes):
        raise ValueError("a relational attribute (nested table) is unsupported. Flatten it first.")
    has_commas = len(attributes) == 1 or "," in _INSTANCE_WEIGHT.sub("", body.partition("\n")[0])
    if has_weights := "{" in body and _INSTANCE_WEIGHT.search(body):
        body = _INSTANCE_WEIGHT.sub(r",\1" if has_commas else r" \1", body)
        attributes.append(("instance weight", "numeric", ""))

    def decode_token(token: str) -> str:
        return strings.get(token := token.strip(), token)

    names = deduplicate_names(decode_token(name) for name, _, _ in attributes)

    def parse_rows(text_names: list[str], **csv_options: object) -> pd.DataFrame:
        rows = pd.read_csv(
            io.BytesIO(body.encode()),
            sep="," if has_commas else r"\s+",
            names=names,
            index_col=False,
            dtype=dict.fromkeys(text_names, str),
            quoting=csv.QUOTE_NONE,
            skipinitialspace=True,
            keep_default_na=False,
            low_memory=False,
            **csv_options,
        )
        for name, column in rows.select_dtypes("str").items():
            rows[name] = column.map({cell: decode_token(cell) for cell in column.dropna().unique()})
        return rows

    types = {name: attribute[1].lower() for name, attribute in zip(names, attributes, strict=True)}
    text_names = [name for name in names if types[name].startswith(("{", "string", "date"))]
    cells = parse_rows(text_names, na_values=["?", ""])
    for name, (_, declaration, argument) in zip(names, attributes, strict=True):
        if types[name] == "date":
            cells[name] = _parse_dates(cells[name], decode_token(argument))
        elif types[name].startswith("{"):
            tokens = declaration.strip("{}").split("," if "," in declaration else None)
            cells[name] = _to_categorical(cells[name], list(map(decode_token, tokens)))
    if has_weights:
        cells[names[-1]] = cells[names[-1]].fillna(1)
        cells.attrs[WEIGHT_COLUMN_KEY] = names[-1]
    return Table(cells, lambda: parse_rows(names, na_filter=False))


def _expand_sparse_rows(body: str, types: list[str]) -> str:
    """Return dense rows. An omitted value is 0 or, in a nominal attribute, the first level."""
    if (row_count := body.count("\n")) * len(types) > _MAX_EXPANDED_CELLS:
        raise ValueError(
            f"{row_count:,} sparse rows of {len(types):,} attributes exceed the limit of "
            f"{_MAX_EXPANDED_CELLS:,} cells. Save them as a Matrix Market file."
        )
    defaults = [
        (re.findall(r"[^\s{},]+", name) or ["?"])[0] if name[0] == "{" else "0" for name in types
    ]

    def expand_row(match: re.Match[str]) -> str:
        row = defaults.copy()
        for entry in filter(str.strip, match[1].split(",")):
            index, *value = entry.split(maxsplit=1)
            if not (value and index.isdecimal() and int(index) < len(row)):
                raise ValueError(
                    f"each entry of a sparse row must be an index below {len(row):,} and a value."
                )
            row[int(index)] = value[0]
        return ",".join(row)

    return _SPARSE_ROW.sub(expand_row, body)


def _extract_strings(text: str) -> tuple[str, dict[str, str]]:
    """Remove comments, replace quoted strings with placeholders, and return their values.

    A CSV parser supports neither two quote characters nor escape sequences.
    """
    placeholders: dict[str, str] = {}

    def replace_token(match: re.Match[str]) -> str:
        token = match[0]
        return "" if token[0] == "%" else placeholders.setdefault(token, f"\1{len(placeholders)}\1")

    text = _STRING_OR_COMMENT.sub(replace_token, text)
    return text, {
        key: _ESCAPE.sub(_decode_escape, token[1:-1]) for token, key in placeholders.items()
    }


def _decode_escape(match: re.Match[str]) -> str:
    octal, hexadecimal, character = match.groups()
    if character:
        return _CONTROL_CHARACTERS.get(character, character)
    return chr(int(octal, 8) if octal else int(hexadecimal, 16))


def _to_categorical(column: pd.Series, declared_values: list[str]) -> pd.Categorical:
    """Convert `column` to the categories `declared_values`, in order, plus undeclared values."""
    values = dict.fromkeys([*declared_values, *column.dropna().unique()])
    categories = [value for value in values if value not in ("?", "")]
    return pd.Categorical(column.where(column.isin(categories)), categories)


def _parse_dates(column: pd.Series, java_format: str) -> pd.Series:
    """Parse `column` to UTC timestamps, as ISO 8601 if `java_format` is empty."""
    date_format = _JAVA_DATE_TOKEN.sub(_convert_date_token, java_format.replace("%", "%%"))
    dates = pd.to_datetime(column, format=date_format or "ISO8601", errors="coerce", utc=True)
    is_invalid = dates.isna() & column.notna() & (column != "?")
    if len(invalid_rows := is_invalid.to_numpy().nonzero()[0]):
        emit_warning(
            f"Column {column.name!r} declares the date format {java_format or 'ISO 8601'}, which "
            f"does not match {describe_cells(column, invalid_rows)}: treated as missing."
        )
    return dates.dt.tz_localize(None)


def _convert_date_token(match: re.Match[str]) -> str:
    """Return the `strptime` equivalent of a quoted literal or a run of one pattern letter."""
    if match[2] is None:
        return match[1].replace("''", "'") or "'"
    return _DATE_DIRECTIVES.get(match[0][:4]) or _DATE_DIRECTIVES.get(match[2], match[0])
