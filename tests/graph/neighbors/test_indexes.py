"""Comparison of every neighbor index with a full sort of the distances."""

import numpy as np
import pytest
from formulas import to_dense
from numpy.testing import assert_allclose, assert_array_equal
from samples import make_random_blobs
from scipy import sparse
from scipy.spatial.distance import cdist

from eigencut.graph.neighbors import tiles
from eigencut.graph.neighbors.brute_force import PrecomputedIndex
from eigencut.graph.neighbors.ivf import compute_pair_distances
from eigencut.graph.neighbors.search import build_index, find_neighbors_excluding_self
from eigencut.graph.neighbors.tiles import assign_to_centers, find_nearest_points
from eigencut.graph.neighbors.top_k import MAX_SORTED_COUNT, TILE_WIDTH, Neighbors

pytestmark = pytest.mark.usefixtures("small_blocks")

DISTRIBUTIONS = {
    "gaussian": lambda points: points,
    "large offset": lambda points: points + 1e9,
    "tied": np.round,
    "identical": np.zeros_like,
    "sorted": lambda points: np.sort(points, axis=0),
    "separated microclusters": lambda points: (
        points * 1e-6 + 100 * (np.arange(len(points)) % 37)[:, None]
    ),
    "near ties": lambda points: points.round() + 2e-5 * np.sin(1000 * points),
    "heavy tails": lambda points: points**7,
}


def assert_nearest_neighbors(neighbors, distances, atol=0.0):
    """Compare the distances of `neighbors` and not their indices, since tie order is arbitrary."""
    expected = np.sort(distances, axis=1)[:, : neighbors.indices.shape[1]]
    assert (np.diff(np.sort(neighbors.indices), axis=1) > 0).all()
    assert_allclose(
        np.take_along_axis(distances, neighbors.indices, 1), expected, 1e-6, atol + 1e-100
    )
    assert_allclose(neighbors.distances, expected, 1e-6, atol + 1e-100)


def assert_exact_search(points, count, metric="euclidean", atol=0.0):
    index, order = build_index(points, metric, True, 0)
    assert_array_equal(to_dense(index.points), to_dense(points)[order])
    distances = cdist(to_dense(index.points), to_dense(index.points), metric)
    np.fill_diagonal(distances, np.inf)
    assert_nearest_neighbors(
        find_neighbors_excluding_self(index, index.points, count), distances, atol
    )


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize(("dim", "count"), [(1, 9), (3, 9), (12, 9), (12, 31)])
def test_search_is_exact_on_degenerate_distributions(distribution, dim, count, rng):
    assert_exact_search(DISTRIBUTIONS[distribution](rng.normal(size=(700, dim))), count)


@pytest.mark.parametrize("count", [1, 3, 4, MAX_SORTED_COUNT - 1, MAX_SORTED_COUNT, 299])
@pytest.mark.parametrize("dim", [2, 33])
def test_search_is_exact_with_sorted_and_heap_buffers(count, dim, rng):
    assert_exact_search(rng.normal(size=(300, dim)), count)


@pytest.mark.parametrize(
    "row_count", [2, TILE_WIDTH - 1, TILE_WIDTH, TILE_WIDTH + 1, 2 * TILE_WIDTH + 1]
)
@pytest.mark.parametrize("dim", [2, 9])
def test_tile_padding_is_never_returned(row_count, dim, rng):
    assert_exact_search(rng.normal(size=(row_count, dim)), row_count - 1)


@pytest.mark.parametrize("dim", [2, 10])
def test_search_is_exact_for_distant_queries(dim, rng):
    index, _ = build_index(rng.normal(size=(900, dim)), "euclidean", True, 0)
    queries = rng.normal(0, 10, (100, dim))
    assert_nearest_neighbors(index.find_neighbors(queries, 5), cdist(queries, index.points))


def test_search_is_exact_on_sparse_rows(rng):
    assert_exact_search(sparse.csr_array(rng.poisson(0.1, (200, 80)), dtype=float), 6, atol=1e-6)


def test_search_is_exact_with_cityblock_metric(rng):
    assert_exact_search(rng.normal(size=(200, 5)), 6, "cityblock")


def test_approximate_search_has_high_recall(rng):
    points = make_random_blobs(rng, *[150] * 20, dim=24)[0].astype(np.float32)
    index, _ = build_index(points, "euclidean", False, 0)
    indices, distances = index.find_neighbors(index.points[:500], 10)
    expected = cdist(index.points[:500], index.points)
    actual = np.take_along_axis(expected, indices, 1)
    assert (actual <= np.sort(expected)[:, 9:10]).mean() > 0.9
    assert_allclose(distances, actual, atol=0.02)
    assert_allclose(compute_pair_distances(index.points[:500], index.points, indices), actual)


@pytest.mark.parametrize("buffer_size", [1, 2**14, tiles.MAX_BUFFERED_DISTANCES])
def test_threshold_selection_matches_insertion(buffer_size, rng, monkeypatch):
    monkeypatch.setattr(tiles, "MAX_BUFFERED_DISTANCES", buffer_size)
    index, _ = build_index(rng.normal(size=(1500, 10)).astype(np.float32), "euclidean", False, 0)
    selected = index.find_neighbors(index.points, 40)
    monkeypatch.setattr(tiles, "MAX_INSERTION_COUNT", 40)
    assert_array_equal(selected, index.find_neighbors(index.points, 40))


@pytest.mark.parametrize("count", [1, 2, 37])
def test_nearest_points_match_brute_force(count, rng):
    rows, centers = 1e4 + rng.normal(size=(1003, 5)), 1e4 + rng.normal(size=(37, 5))
    assert_nearest_neighbors(
        find_nearest_points(rows, centers, count), cdist(rows, centers), atol=4e-4
    )


def test_missing_precomputed_distances_are_infinite():
    matrix = sparse.csr_array([[0, 5.0, 2.0, 9.0], [0, 0, 0, 4.0], [0, 0, 0, 0]])
    indices, distances = PrecomputedIndex().find_neighbors(matrix, 2)
    assert distances.tolist() == [[2, 5], [4, np.inf], [np.inf, np.inf]]
    assert indices[np.isfinite(distances)].tolist() == [2, 1, 3]


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize(
    ("row_count", "dim", "center_count"), [(1, 1, 1), (33, 2, 2), (700, 3, 7), (500, 40, 50)]
)
def test_center_assignment_is_accurate_with_large_offset(row_count, dim, center_count, dtype, rng):
    rows, centers = (
        rng.normal(1000, 1, (size, dim)).astype(dtype) for size in (row_count, center_count)
    )
    labels, sq_distances = assign_to_centers(rows, centers)
    neighbors = Neighbors(labels[:, None], np.sqrt(sq_distances)[:, None])
    assert_nearest_neighbors(neighbors, cdist(rows, centers), atol=1e-3)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e300])
@pytest.mark.parametrize("count", [1, 9, 70])
def test_precomputed_search_is_restricted_to_columns(count, scale, rng):
    distances, columns = scale * rng.random((40, 150)), rng.permutation(150)[:101]
    neighbors = PrecomputedIndex(columns).find_neighbors(distances, count)
    assert_nearest_neighbors(
        Neighbors(neighbors.indices, neighbors.distances / scale), distances[:, columns] / scale
    )


@pytest.mark.parametrize("count", [1, 5, 15, 40])
@pytest.mark.parametrize("scale", [1e-10, 1, 1e12])
def test_nearest_points_among_several_runs_of_tiles(count, scale, rng):
    rows, points = scale * rng.normal(size=(50, 7)), scale * rng.normal(size=(2500, 7))
    neighbors = find_nearest_points(rows, points, count)
    assert_nearest_neighbors(neighbors, cdist(rows, points), atol=4e-4 * scale)
