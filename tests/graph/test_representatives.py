import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs

import eigencut
from eigencut.clustering import get_fit
from eigencut.graph.neighbors.kd_tree import KDTree
from eigencut.numerics.chunks import ChunkedMatrix, PartitionExtent
from eigencut.numerics.sampling import MinHashSample, compute_row_hashes
from eigencut.partition.metrics import compute_ari


def make_shuffled_chunks(points, chunk_count):
    rng = np.random.default_rng(chunk_count)
    order = rng.permutation(len(points))
    chunks = np.split(points[order], np.sort(rng.integers(len(points), size=chunk_count - 1)))
    extents = [PartitionExtent("chunk", 0, len(chunk)) for chunk in chunks]
    return ChunkedMatrix(chunks, extents, points.shape[1]), order


@pytest.mark.parametrize("value_count", [5, 25, 10_000])
@pytest.mark.parametrize("chunk_count", [1, 3, 300])
def test_sample_has_lowest_hashes_for_any_chunking(value_count, chunk_count):
    points = np.random.default_rng(0).integers(value_count, size=(20_000, 2))
    hashes, first_rows, counts = np.unique(
        compute_row_hashes(points, 1), return_index=True, return_counts=True
    )
    for rows in (points, make_shuffled_chunks(points, chunk_count)[0]):
        sample = MinHashSample.from_rows(rows, 400, 1)
        np.testing.assert_array_equal(sample.row_hashes, hashes[:400])
        np.testing.assert_array_equal(sample.rows, points[first_rows[:400]])
        np.testing.assert_array_equal(sample.multiplicities, counts[:400])


@pytest.mark.parametrize("dim", [2, 24])
def test_chunked_and_in_memory_nodes_match_and_cover_distant_cluster(dim):
    points, truth = make_blobs([20_000, 19_980, 20], dim, random_state=2)
    points[truth == 1] += 10
    points[truth == 2] += 500
    chunked_matrix, order = make_shuffled_chunks(points, 40)
    in_memory, chunked = (
        eigencut.cluster(rows, 3, n_representatives=1500) for rows in (points, chunked_matrix)
    )
    np.testing.assert_array_equal(get_fit(chunked).nodes.points, get_fit(in_memory).nodes.points)
    np.testing.assert_array_equal(
        get_fit(chunked).nodes.node_weights, get_fit(in_memory).nodes.node_weights
    )
    assert (get_fit(chunked).node_graph != get_fit(in_memory).node_graph).nnz == 0
    assert get_fit(in_memory).nodes.node_weights.sum() == pytest.approx(len(points), 1e-3)
    assert compute_ari(truth, in_memory.labels) == 1
    assert compute_ari(truth[order], chunked.labels) == 1


def test_sparse_input_supports_representatives():
    points, truth = make_blobs([2000, 1990, 10], 100, random_state=0)
    points[truth == 2] += 500
    result = eigencut.cluster(sparse.csr_array(points), 3, n_representatives=500)
    assert compute_ari(truth, result.labels) == 1


def test_in_memory_rows_are_searched_once(monkeypatch):
    query_counts, search = [], KDTree.find_neighbors

    def record_search(tree, queries, count):
        query_counts.append(len(queries))
        return search(tree, queries, count)

    monkeypatch.setattr(KDTree, search.__name__, record_search)
    points = make_blobs(100_000, centers=[[0, 0], [20, 0]], random_state=0)[0]
    eigencut.cluster(points, 2, n_representatives=2000)
    assert 100_000 < sum(query_counts) < 110_000
