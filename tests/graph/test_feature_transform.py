import numpy as np
import pandas as pd
import pytest
from formulas import to_dense
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist

import eigencut
from eigencut.clustering import get_fit
from eigencut.config.options import Options
from eigencut.config.resolved import PROJECTED_DIMENSIONS, InputDefaults, resolve_config
from eigencut.graph.feature_transform import FeatureTransform, Whitening


def fit_feature_transform(rows, **options):
    return FeatureTransform.fit(rows, resolve_config(Options(**options), rows, InputDefaults()))


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-60, 0), (1e60, 0), (1, 1e9)])
def test_distances_are_preserved_for_any_scale_and_offset(scale, offset, exact, rng):
    rows = offset + scale * rng.normal(size=(60, 9))
    transform = fit_feature_transform(rows, exact=exact)
    points = transform.transform_rows(rows)
    assert_allclose(transform.restore_distances(pdist(points)), pdist(rows), rtol=1e-5)
    assert_allclose(transform.restore_units(points), rows, rtol=0, atol=1e-5 * scale)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dim", [20, 200])
def test_cosine_distances_match_scipy(container, dim, rng):
    rows = rng.poisson(1.0, (50, dim)) * rng.lognormal(0, 3, (50, 1))
    transform = fit_feature_transform(container(rows), metric="cosine")
    distances = transform.restore_distances(
        pdist(to_dense(transform.transform_rows(container(rows))))
    )
    assert_allclose(distances, pdist(rows, "cosine"), rtol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_projection_preserves_distances_of_low_rank_data(container, rng):
    rows = rng.normal(size=(300, 10)) @ rng.normal(size=(10, 400))
    transform = fit_feature_transform(container(rows), exact=False)
    points = transform.transform_rows(container(rows))
    assert points.shape == (300, PROJECTED_DIMENSIONS)
    assert_allclose(transform.restore_distances(pdist(points)), pdist(rows), rtol=1e-3)


def test_outlier_causes_no_overflow_or_precision_loss(rng):
    rows = np.vstack([np.full(8, 1e300), rng.normal(size=(60, 8))])
    transform = fit_feature_transform(rows, exact=False)
    points = transform.transform_rows(rows)
    assert np.isfinite(points @ points.T).all()
    assert_allclose(transform.restore_distances(pdist(points[1:])), pdist(rows[1:]), rtol=1e-5)


def make_metric_clusters(metric, row_count, dim, rng):
    """Return three clusters that `metric` separates and the Euclidean distance does not."""
    truth = np.arange(row_count) % 3
    points = 30 * np.eye(3, dim)[truth] + rng.normal(size=(row_count, dim))
    if metric == "spearman":
        profiles = (
            np.array([np.roll(np.arange(dim), dim * cluster // 3) for cluster in range(3)]) / dim
        )
        points = profiles[truth] + rng.normal(0, 0.04, (row_count, dim))
        return np.exp(points * rng.uniform(1, 20, (row_count, 1))), truth
    points[:, -1] *= 1e4
    return points + (metric == "mahalanobis") * points[:, -1:], truth


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", "spearman"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"exact": False},
        {"n_representatives": 400},
        {"sigma": 0.5},
        {"affinity": "nearest_neighbors", "n_neighbors": 30},  # ranks have many duplicates
    ],
    ids=str,
)
def test_prediction_uses_fitted_metric_parameters(metric, options, rng, tmp_path):
    points, truth = make_metric_clusters(metric, 900, 9 if metric == "spearman" else 5, rng)
    result = eigencut.cluster(points[:800], 3, metric=metric, **options)
    result.save(tmp_path / "model")
    for model in result, eigencut.load(tmp_path / "model"):
        predictions = [model.predict(row[None])[0] for row in points[800:]]
        assert eigencut.accuracy(truth, [*model.labels, *predictions]) > 0.99


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_whitening_is_fitted_on_all_rows_and_invertible(metric, rng):
    points = rng.standard_t(3, (7000, 3)) @ rng.random((3, 3))
    nodes = get_fit(eigencut.cluster(points, 1, metric=metric)).nodes
    parameters = {"V": points.var(axis=0, ddof=1)}
    parameters = parameters if metric == "seuclidean" else {"VI": np.linalg.inv(np.cov(points.T))}
    transformed = nodes.transform_rows(points[:20])
    np.testing.assert_allclose(
        nodes.feature_transform.restore_distances(pdist(transformed)),
        pdist(points[:20], metric, **parameters),
    )
    np.testing.assert_allclose(
        nodes.feature_transform.restore_units(transformed), points[:20], atol=1e-9
    )


def test_constant_and_dependent_columns_do_not_affect_distances(rng):
    points = rng.random((50, 3))
    padded = np.column_stack([points, np.full(50, 0.1), points.sum(axis=1)])
    whitened = Whitening.fit(padded, "mahalanobis").whiten_rows(padded)
    np.testing.assert_allclose(pdist(whitened), pdist(points, "mahalanobis"))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", "spearman"])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_graph_is_independent_of_input_dtype(metric, dtype, rng):
    points = np.column_stack([rng.integers(0, 2, (40, 5)), np.zeros(40), np.ones(40)])
    graphs = [
        eigencut.cluster(rows, 1, metric=metric, sigma=1).graph
        for rows in (points, points.astype(dtype))
    ]
    np.testing.assert_allclose(*graphs, atol=1e-6)


def test_metric_applies_to_table_input(rng):
    points, truth = make_metric_clusters("mahalanobis", 600, 4, rng)
    table = pd.DataFrame(points, columns=list("abcd"))
    result = eigencut.cluster(table, 3, metric="mahalanobis", scale=False)
    assert eigencut.accuracy(truth, result.predict(table)) > 0.99


def test_mahalanobis_requires_more_rows_than_columns(rng):
    with pytest.raises(ValueError, match="more rows than columns"):
        eigencut.cluster(rng.random((10, 20)), 2, metric="mahalanobis")


@pytest.mark.parametrize(("row_count", "axis_count"), [(20_000, 384), (10**6, 128)])
def test_too_few_axes_are_extended_or_omitted(row_count, axis_count):
    draws = np.random.default_rng(0).normal(size=(2, 3000, 384)) * np.arange(1, 385) ** -0.35
    sample = draws[0, np.arange(3000) // 3] + 0.5 * draws[1]
    config = resolve_config(
        Options(), np.broadcast_to(sample[0], (row_count, 384)), InputDefaults()
    )
    transform = FeatureTransform.fit(sample, config, row_count=row_count)
    assert transform.transform_rows(sample).shape[1] == axis_count
