"""The conversion of Arrow data to pandas, shared by in-memory tables and Parquet chunks."""

import pandas as pd
import pyarrow as pa


def convert_arrow_table(table: pa.Table | pa.RecordBatch, use_threads: bool = True) -> pd.DataFrame:
    """Return `table` as a DataFrame with one column per struct field, such as ``address.city``."""
    flat_table = pa.table(normalize_types(table))
    while any(map(pa.types.is_struct, flat_table.schema.types)):
        flat_table = flat_table.flatten()
    return flat_table.to_pandas(use_threads=use_threads)


def normalize_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with view and extension types converted, as in `convert_arrow_table`."""
    frame = frame.copy(deep=False)
    for index, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.ArrowDtype):
            table = pa.table({"values": pa.array(frame.iloc[:, index])})
            normalized = normalize_types(table)
            if normalized is not table or isinstance(dtype.pyarrow_dtype, pa.BaseExtensionType):
                frame.isetitem(index, normalized["values"].to_pandas().array)
    return frame


def normalize_types[T: (pa.Table, pa.RecordBatch)](table: T) -> T:
    """Cast the columns of `table` to types that pandas, Arrow's kernels and Parquet all support."""
    schema = pa.schema(map(_normalize_field, table.schema), table.schema.metadata)
    if schema == table.schema:
        return table
    columns = list(map(_cast_column, table.columns, schema.types, strict=True))
    return type(table).from_arrays(columns, schema=schema)


def _cast_column(column: pa.Array | pa.ChunkedArray, arrow_type: pa.DataType) -> pa.Array:
    if "list_view<" in str(column.type):  # Arrow's cast of a list view gives invalid offsets
        return pa.array(column.to_pylist(), arrow_type)
    return column.cast(arrow_type)


def _normalize_field(field: pa.Field) -> pa.Field:
    """Return `field` with view and JSON types replaced losslessly, at any depth."""
    match arrow_type := field.type:
        case pa.StructType():
            arrow_type = pa.struct(map(_normalize_field, arrow_type))
        case pa.MapType():
            entry_fields = arrow_type.key_field, arrow_type.item_field
            arrow_type = pa.map_(*map(_normalize_field, entry_fields), arrow_type.keys_sorted)
        case pa.FixedSizeListType():
            arrow_type = pa.list_(_normalize_field(arrow_type.value_field), arrow_type.list_size)
        case pa.ListType() | pa.ListViewType():
            arrow_type = pa.list_(_normalize_field(arrow_type.value_field))
        case pa.LargeListType() | pa.LargeListViewType():
            arrow_type = pa.large_list(_normalize_field(arrow_type.value_field))
        case _ if pa.types.is_string_view(arrow_type) or isinstance(arrow_type, pa.JsonType):
            arrow_type = pa.large_string()
        case _ if pa.types.is_binary_view(arrow_type):
            arrow_type = pa.large_binary()
    return field.with_type(arrow_type)
