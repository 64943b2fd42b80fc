import numpy as np
import pytest
from samples import append_rows, make_lattice_blobs, score_labels
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group

from eigencut import accuracy
from eigencut.partition.assignment import (
    _move_redundant_centers,
    _select_seeds,
    assign_by_qr,
    compute_centroids,
    discretize_embedding,
    find_extreme_rows,
    run_kmeans,
    run_lloyd,
)


def select_reference_seeds(rows, draws):
    """Return the seeds of greedy k-means++ or, without `draws`, of farthest-first traversal."""
    squared, costs, seeds = cdist(rows, rows, "sqeuclidean"), np.full(len(rows), 1e30), []
    for seed_draws in draws:
        candidates = np.searchsorted(costs.cumsum(), seed_draws * costs.sum())
        candidates = candidates if len(seed_draws) else [costs.argmax()]
        seeds.append(min(candidates, key=lambda row: np.minimum(costs, squared[row]).sum()))
        costs = np.minimum(costs, squared[seeds[-1]])
    return seeds


@pytest.mark.parametrize("trial_count", [0, 1, 4])
def test_seeding_matches_reference(trial_count, rng):
    rows, draws = rng.random((200, 3), np.float32), rng.random((9, trial_count))
    seeds = np.empty(9, np.int64)
    _select_seeds(rows.T.copy(), draws, seeds, np.empty((3, 200), np.float32))
    assert seeds.tolist() == select_reference_seeds(rows, draws)


@pytest.mark.parametrize("seed", range(3))
def test_single_run_recovers_many_clusters(seed, rng):
    rows, truth = make_lattice_blobs(rng, *[200] * 49, gap=20)
    assert score_labels(truth, run_kmeans(rows, 49, seed)) == 1


def test_redundant_center_is_moved(rng):
    rows, truth = make_lattice_blobs(rng, *[100] * 9, gap=20)
    rows = rows.astype(np.float32)
    local_minimum = run_lloyd(rows, rows[[0, 1, 100, 200, 300, 400, 500, 600, 700]], True)
    assert score_labels(truth, local_minimum.labels) < 0.9
    assert score_labels(truth, _move_redundant_centers(rows, local_minimum, True).labels) == 1


def test_cluster_too_small_for_sample_is_found(rng):
    rows, truth = append_rows(
        make_lattice_blobs(rng, 40_000, 40_000, gap=20), np.full((2, 2), 500), 2
    )
    assert score_labels(truth, run_kmeans(rows, 3, 0)) == 1


def test_converged_run_assigns_each_row_to_nearest_center(rng):
    rows = rng.random((6000, 2))
    labels = run_kmeans(rows, 4, 0, 2, converge=True)
    assert (cdist(rows, compute_centroids(rows, labels, 4)).argmin(axis=1) == labels).mean() > 0.999


@pytest.mark.parametrize("k", [1, 3, 5, 40])
def test_no_cluster_is_empty(k, rng):
    assert set(run_kmeans(np.repeat(rng.random((4, 2)), 10, axis=0), k, 0, 3)) == set(range(k))


@pytest.mark.usefixtures("small_blocks")
def test_extreme_rows_match_argmax(rng):
    rows = rng.normal(size=(3000, 5))
    assert find_extreme_rows(rows).tolist() == abs(rows).argmax(axis=0).tolist()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("assign", [assign_by_qr, discretize_embedding])
def test_rotated_noisy_indicators_are_recovered(assign, seed):
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(5), [200, 100, 50, 20, 10])
    indicators = np.eye(5)[truth] / np.sqrt(np.bincount(truth))
    embedding = (indicators + rng.normal(0, 0.003, (380, 5))) @ ortho_group.rvs(5, random_state=rng)
    assert accuracy(truth, assign(embedding)) == 1


def test_centroids_ignore_the_scale_of_weights():
    rows, labels = np.array([[1.0], [4.0], [7.0]]), np.array([0, 0, 2])
    centroids = compute_centroids(rows, labels, 3, np.array([0.02, 0.01, 0.1]))
    np.testing.assert_allclose(centroids, [[2], [0], [7]])
