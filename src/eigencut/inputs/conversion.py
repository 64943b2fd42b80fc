"""The `Network` type, and conversion of third-party objects without importing their libraries."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from eigencut.inputs.cell_matrix import CellMatrix, convert_anndata
from eigencut.numerics.device import DeviceMatrix


@dataclass(frozen=True)
class Network:
    """A graph with named nodes, which `eigencut.cluster` accepts directly.

    Attributes
    ----------
    adjacency : sparse or dense array of shape (n, n)
        Edge weights, of either sign. A directed graph is read as (W + Wᵀ)/2, unless
        ``affinity="directed"``.
    names : list of length n
        The node names, as they appear in the input.
    attributes : dict
        Additional columns, each with one value per node.
    arcs : sparse array of shape (n, n), optional
        The directed edges from source to target, if `adjacency` has been symmetrized.
    directed : bool
        Whether the file declares the graph as directed, or lists an edge in both directions.
    modes : pair of str, optional
        For a bipartite graph, the node types of the sources and of the targets. Each node name
        is prefixed with its type.
    distances : bool
        Whether `adjacency` holds distances, which implies ``metric="precomputed"``.
    """

    adjacency: Any
    names: list[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    arcs: Any = None
    directed: bool = False
    modes: tuple[str, str] | None = None
    distances: bool = False


class Encoder(Protocol):
    """A fitted transform from input rows to points."""

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The names of the input features."""

    def encode_rows(self, data: Any) -> Any:
        """Return a new matrix with one finite row per row of `data`."""


class ConvertedInput(NamedTuple):
    """Data in a type that the adapters accept, with the metadata that the type cannot store."""

    data: Any
    cells: CellMatrix | None = None


def is_library_instance(data: object, library: str, *class_names: str) -> bool:
    """Return whether `data` is an instance of a named class, without importing `library`."""
    module = sys.modules.get(library)
    return any(isinstance(data, getattr(module, name, ())) for name in class_names)


def convert_input(data: Any, element: str | None = None) -> ConvertedInput:
    """Convert a third-party object to an array, DataFrame or Network; pass others through.

    `element` is the path of the matrix to take from an AnnData, if not the default one.
    """
    if is_library_instance(data, "anndata", "AnnData"):
        data = convert_anndata(data, element)
    if isinstance(data, CellMatrix):
        matrix = Network(data.matrix, list(data.cell_names)) if data.is_graph else data.matrix
        return ConvertedInput(matrix, data)
    for library, class_names, convert in _CONVERTERS:
        if is_library_instance(data, library, *class_names):
            return ConvertedInput(convert(data))
    return ConvertedInput(data)


def _convert_networkx(graph: Any) -> Network:
    convert = sys.modules["networkx"].to_scipy_sparse_array
    return Network(convert(graph, dtype=float) if graph else np.empty((0, 0)), list(graph))


def _convert_igraph(graph: Any) -> Network:
    node_count, edges = graph.vcount(), np.array(graph.get_edgelist(), np.int32).reshape(-1, 2)
    weights = np.array(graph.es["weight"] if graph.is_weighted() else np.ones(len(edges)), float)
    adjacency = sparse.csr_array((weights, (edges[:, 0], edges[:, 1])), (node_count, node_count))
    names = graph.vs["name"] if graph.is_named() else list(range(node_count))
    return Network(adjacency if graph.is_directed() else adjacency + adjacency.T, names)


def _convert_tensor(tensor: Any) -> Any:
    torch, tensor = sys.modules["torch"], tensor.detach()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    is_matrix = tensor.layout == torch.strided and tensor.ndim == 2 and tensor.numel() > 0
    if tensor.device.type != "cpu" and is_matrix and not tensor.is_complex():
        return DeviceMatrix(tensor, str(tensor.device))
    tensor = tensor.cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy lacks most such dtypes
        tensor = tensor.float()
    if tensor.layout == torch.strided:
        return tensor.numpy(force=True)
    coo = tensor.to_sparse_coo().coalesce()
    if coo.dense_dim():
        return coo.to_dense().numpy()
    return sparse.coo_array((coo.values().numpy(), tuple(coo.indices().numpy())), coo.shape)


def _convert_polars(table: Any) -> Any:
    """Flatten structs as for Arrow. Converting through Arrow would lose `Object` columns."""
    while struct_names := [
        name for name, dtype in table.schema.items() if hasattr(dtype, "fields")
    ]:
        table = table.unnest(struct_names, separator=".")
    return table.to_pandas()


def _convert_arrow(table: Any) -> Any:
    from eigencut.inputs.arrow import convert_arrow_table

    return convert_arrow_table(table)


def _convert_frame(frame: Any) -> Any:
    """Convert the Arrow-backed columns whose types Arrow's own kernels do not support."""
    if not any(hasattr(dtype, "pyarrow_dtype") for dtype in set(frame.dtypes)):
        return frame
    from eigencut.inputs.arrow import normalize_columns

    return normalize_columns(frame)


_CONVERTERS: list[tuple[str, list[str], Callable[[Any], Any]]] = [
    ("networkx", ["Graph"], _convert_networkx),
    ("igraph", ["Graph"], _convert_igraph),
    ("torch", ["Tensor"], _convert_tensor),
    ("pandas", ["DataFrame"], _convert_frame),
    ("polars", ["LazyFrame"], lambda query: _convert_polars(query.collect())),
    ("polars", ["DataFrame"], _convert_polars),
    ("polars", ["Series"], lambda column: column.to_pandas()),
    ("pyarrow", ["Table", "RecordBatch"], _convert_arrow),
    ("pyarrow", ["Array", "ChunkedArray"], lambda column: column.to_pandas()),
]
