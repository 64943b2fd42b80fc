import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from samples import make_lattice_blobs
from scipy import sparse

import eigencut
from eigencut.clustering import get_fit
from eigencut.inputs.conversion import convert_input


@pytest.fixture
def points(rng):
    return make_lattice_blobs(rng, 60, 40)[0].astype(np.float32)


@pytest.mark.parametrize("kind", ["polars", "lazy", "arrow", "batch"])
def test_polars_and_arrow_tables_match_pandas(kind, points):
    table = pd.DataFrame({"id": range(100), "a": points[:, 0], "b": 1e4 * points[:, 1]})
    table = table.assign(name=[f"bird {i}" for i in range(100)])
    table.loc[3, "a"] = np.nan
    if kind in ("polars", "lazy"):
        converted = pytest.importorskip("polars").from_pandas(table)
        converted = converted.lazy() if kind == "lazy" else converted
    else:
        converted = (pa.Table if kind == "arrow" else pa.RecordBatch).from_pandas(table)
    expected, result = eigencut.cluster(table, 2), eigencut.cluster(converted, 2)
    assert (repr(result), result.feature_names) == (repr(expected), ("a", "b"))
    assert_array_equal(result.labels, expected.labels)
    with pytest.warns(eigencut.ClusteringWarning, match="1 row has gaps"):
        assert_array_equal(expected.predict(converted), expected.labels)


def test_string_column_is_clustered_as_texts():
    texts = ["red green", "green red red", "cat dog", "dog cat cat"]
    for column in pa.array(texts), pytest.importorskip("polars").Series(texts):
        assert eigencut.cluster(column, 2).labels.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("matrix_type", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("backed", [False, True])
def test_anndata_uses_x_pca_or_else_x(matrix_type, backed, points, tmp_path):
    anndata = pytest.importorskip("anndata")
    names = pd.Index([f"cell {i}" for i in range(100)], dtype=object)
    adata = anndata.AnnData(matrix_type(points), pd.DataFrame(index=names))
    if backed:
        with anndata.settings.override(allow_write_nullable_strings=True):
            adata.write_h5ad(tmp_path / "cells.h5ad")
        adata = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    result = eigencut.cluster(adata, 2)
    assert_array_equal(result.labels, eigencut.cluster(points, 2).labels)
    assert (get_fit(result).schema.row_names[1], "AnnData: X" in repr(result)) == ("cell 1", True)
    adata.obsm["X_pca"] = points[::-1]
    assert_array_equal(eigencut.SpectralClustering(2).fit_predict(adata), result.labels[::-1])


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph])
def test_igraph_graph_matches_networkx(kind):
    graph = kind(nx.karate_club_graph())
    graph.add_edge(0, 33, weight=2)
    graph.add_edge(0, 1, weight=3)
    converted = pytest.importorskip("igraph").Graph.from_networkx(graph)
    converted.vs["name"] = [f"member {node}" for node in graph]
    result = eigencut.cluster(converted, 2)
    assert_array_equal(result.graph.toarray(), eigencut.cluster(graph, 2).graph.toarray())
    assert get_fit(result).schema.row_names[5] == "member 5"
    assert eigencut.SpectralEmbedding().fit_transform(converted).shape == (34, 2)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "transform",
    [
        lambda tensor: tensor.requires_grad_() * 1,
        lambda tensor: tensor.bfloat16(),
        lambda tensor: tensor.half(),
        lambda tensor: tensor.T.contiguous().T,
        lambda tensor: tensor.to_sparse(),
        lambda tensor: tensor.to_sparse(1),
        lambda tensor: tensor.to_sparse_csr(),
    ],
)
def test_cpu_tensor_of_any_dtype_and_layout_matches_numpy(transform, points):
    tensor = transform(pytest.importorskip("torch").tensor(points))
    assert_array_equal(eigencut.cluster(tensor, 2).labels, eigencut.cluster(points, 2).labels)


def test_tensor_on_another_device_is_not_copied():
    matrix = convert_input(pytest.importorskip("torch").empty((9, 2), device="meta")).data
    assert (matrix.device, matrix.shape) == ("meta", (9, 2))


@pytest.mark.parametrize(
    "column",
    [
        pa.array(["a", "b"] * 50, pa.string_view()),
        pa.array(['"a"', '"b"'] * 50, pa.json_()),
        pa.array([bytes(16)] * 100, pa.uuid()),
    ],
    ids=lambda column: str(column.type),
)
def test_arrow_backed_frame_equals_its_table(column, points):
    table = pa.table({"x": points[:, 0], "y": points[:, 1], "extra": column})
    frame = table.to_pandas(types_mapper=pd.ArrowDtype)
    result, expected = eigencut.cluster(frame, 2), eigencut.cluster(table, 2)
    assert result.feature_names == expected.feature_names
    assert_array_equal(result.labels, expected.labels)
    assert frame.dtypes["extra"] == pd.ArrowDtype(column.type)
