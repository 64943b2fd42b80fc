import numpy as np
import pytest
from formulas import to_dense
from numpy.testing import assert_allclose
from samples import assign_random_weights, make_planted_partition
from scipy import sparse

from eigencut.numerics import sparse as sparse_ops

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.fixture
def graph(rng):
    return assign_random_weights(rng, make_planted_partition(rng, 200, 100, degree=4, mixing=0)[0])


@pytest.mark.parametrize("container", [sparse.csr_array, to_dense])
def test_degrees_are_weighted_row_sums(graph, container, rng):
    factors = rng.random(300)
    assert_allclose(sparse_ops.compute_degrees(container(graph)), graph.sum(axis=1))
    assert_allclose(sparse_ops.compute_degrees(container(graph), factors), graph @ factors)


def test_weights_are_scaled_by_row_and_column_factors(graph, rng):
    left, right = rng.random((2, 300))
    edges = graph.tocoo()
    expected = edges.data * left[edges.row] * right[edges.col]
    assert_allclose(sparse_ops.scale_weights(graph, left, right), expected)


def test_adding_the_transpose_merges_edges_and_drops_zeros(rng):
    neighbors = (np.arange(200)[:, None] + rng.random((200, 199)).argsort()[:, :9] + 1) % 200
    weights, expected = rng.normal(size=neighbors.shape).clip(0), np.zeros((200, 200))
    np.put_along_axis(expected, neighbors, weights, 1)
    graph = sparse_ops.add_transpose(neighbors.astype(np.int32), weights)
    assert_allclose(to_dense(graph), expected + expected.T)
    assert graph.nnz == np.count_nonzero(expected + expected.T)


@pytest.mark.parametrize("kept", [[0, 2, 5], [0, 1, 2], [4]], ids=str)
def test_masked_subgraph_matches_dense_indexing(kept, rng):
    components = np.array([0, 1, 0, 1, 2, 0])
    weights = rng.random((6, 6)) * (components == components[:, None]) * (1 - np.eye(6))
    mask = np.isin(np.arange(6), kept)
    subgraph = sparse_ops.extract_masked_subgraph(sparse.csr_array(weights), mask)
    np.testing.assert_array_equal(subgraph.toarray(), weights[np.ix_(kept, kept)])
