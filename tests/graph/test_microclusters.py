import numpy as np
import pytest
from scipy import sparse

import eigencut
from eigencut.clustering import get_fit
from eigencut.graph import microclusters
from eigencut.partition.metrics import compute_ari

CELL_COUNT = 1200


def make_topics(seed, sizes, dim=60):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    points = rng.normal(size=(len(sizes), dim))[truth] + 0.8 * rng.normal(size=(len(truth), dim))
    return points.astype(np.float32), truth


POINTS, TRUTH = make_topics(0, [3000, 1500, *[60] * 100])


@pytest.fixture(scope="module")
def result():
    return eigencut.cluster(POINTS, n_representatives=CELL_COUNT)


def test_clusters_of_a_few_cells_are_found_beside_large_ones(result):
    assert result.plan.n_representatives <= CELL_COUNT
    assert (result.n_clusters, result.evidence) == (102, "separated")
    assert compute_ari(TRUTH, result.labels) > 0.99


def test_surplus_clusters_do_not_divide_the_largest(result):
    assert result.recut(108).sizes[:2].tolist() == pytest.approx([3000, 1500], rel=0.1)


def test_many_equal_clusters_are_not_taken_for_a_manifold():
    points, truth = make_topics(1, [50] * 150)
    result = eigencut.cluster(points, n_representatives=800)
    assert result.plan.geometry == "high"
    assert compute_ari(truth, result.labels) > 0.95


def test_row_order_and_thread_count_have_no_effect(result):
    order = np.random.default_rng(0).permutation(len(POINTS))
    shuffled = eigencut.cluster(POINTS[order], n_representatives=CELL_COUNT, n_jobs=1)
    assert compute_ari(result.labels[order], shuffled.labels) == 1


def test_saved_model_predicts_and_recuts_alike(result, tmp_path):
    result.save(tmp_path / "model")
    model = eigencut.load(tmp_path / "model")
    np.testing.assert_array_equal(model.predict(POINTS), result.labels)
    np.testing.assert_array_equal(model.recut(102).labels, result.labels)


def test_only_distant_rows_are_outliers():
    points = np.vstack([POINTS, POINTS[:3] + 4])
    outliers = eigencut.cluster(points, n_representatives=CELL_COUNT).outliers
    assert outliers[-3:].all()
    assert outliers.mean() < 0.005


def test_variances_match_the_noise(result):
    nodes = get_fit(result).nodes
    variance = np.median(nodes.variances[:, 0]) * nodes.feature_transform.scale**2
    assert variance == pytest.approx(60 * 0.8**2, rel=0.2)


def test_separations_match_the_reference(rng):
    graph = sparse.random_array((30, 30), density=0.3, format="csr", rng=rng)
    means, variances = rng.normal(size=(30, 7)).astype(np.float32), rng.uniform(1, 2, (30, 2))
    separations, (rows, columns) = np.empty(graph.nnz), graph.tocoo().coords
    csr = graph.indptr, graph.indices, graph.data
    microclusters._fill_separations(csr, means, variances, 0, 30, separations)
    lengths = ((means[rows] - means[columns]) ** 2).sum(axis=1)
    unbiased = lengths - variances[rows, 1] - variances[columns, 1]
    expected = unbiased / np.sqrt(variances[rows, 0] * variances[columns, 0])
    np.testing.assert_allclose(separations, expected, atol=1e-4)


@pytest.mark.parametrize(("dim", "expected"), [(5, False), (40, True)])
def test_only_noise_in_many_directions_is_averaged(rng, dim, expected, monkeypatch):
    monkeypatch.setattr(microclusters, "MIN_CELL_COUNT", 500)
    monkeypatch.setattr(microclusters, "CELL_COUNT_FACTOR", 0)
    points = rng.normal(size=(4000, dim)) @ np.linalg.qr(rng.normal(size=(40, 40)))[0][:dim]
    assert (eigencut.cluster(points, 1).plan.n_representatives is not None) == expected
