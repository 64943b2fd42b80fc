import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
from sklearn.datasets import make_blobs

import eigencut
from eigencut.clustering import get_fit
from eigencut.partition.metrics import compute_ari as ari
from eigencut.result.rows import ChunkedRowMap, InMemoryRowMap

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_chunks")]


def write_memmap(directory, points):
    np.save(directory / "rows.npy", points)
    return np.load(directory / "rows.npy", mmap_mode="r")


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_large_memmap_matches_the_in_memory_result(tmp_path, moons, n_jobs):
    points, truth = moons
    expected = eigencut.cluster(points, 2)
    result = eigencut.cluster(write_memmap(tmp_path, points), 2, n_jobs=n_jobs)
    assert isinstance(get_fit(result).row_map, ChunkedRowMap)
    assert result.labels.dtype == expected.labels.dtype
    np.testing.assert_array_equal(result.labels, expected.labels)
    np.testing.assert_array_equal(result.sizes, expected.sizes)
    np.testing.assert_array_equal(
        get_fit(result).nodes.node_weights, get_fit(expected).nodes.node_weights
    )
    np.testing.assert_allclose(result.embedding, expected.embedding)
    np.testing.assert_allclose(result.eigenvectors, expected.eigenvectors)
    np.testing.assert_allclose(result.confidence, expected.confidence)
    assert repr(result) == repr(expected)
    assert f"over {result.plan.n_representatives:,} representatives" in repr(result)
    assert ari(truth, result.labels) > 0.99


def test_small_memmap_or_exact_search_stays_in_memory(tmp_path, moons):
    rows = write_memmap(tmp_path, moons[0])
    assert isinstance(get_fit(eigencut.cluster(rows[:2000], 2)).row_map, InMemoryRowMap)
    assert isinstance(get_fit(eigencut.cluster(rows, 2, exact=True)).row_map, InMemoryRowMap)


def test_features_that_need_all_rows_in_memory_raise(moons):
    rows = da.from_array(moons[0], chunks=(9000, 2))
    with pytest.raises(ValueError, match="affinity='rbf' needs every row in memory"):
        eigencut.cluster(rows, 2, sigma=1)
    result = eigencut.cluster(rows, 2)
    for name in ("graph", "degrees", "indicators", "typical", "linkage"):
        with pytest.raises(ValueError, match=r"result\.representatives"):
            getattr(result, name)
    assert result.representatives.graph.shape[0] == result.plan.n_representatives


def test_chunked_result_supports_predict_recut_save_and_plot(tmp_path, moons):
    points = moons[0]
    rows = write_memmap(tmp_path, points)
    result = eigencut.cluster(rows, 2)
    np.testing.assert_array_equal(result.predict(points[:500]), result.labels[:500])
    np.testing.assert_array_equal(result.predict(rows), result.labels)
    lazy = result.predict(da.from_array(points, chunks=(7000, 1)))
    np.testing.assert_array_equal(lazy.compute(), result.labels)
    finer = result.recut(4)
    np.testing.assert_array_equal(finer.labels, eigencut.cluster(points, 2).recut(4).labels)
    np.testing.assert_array_equal(finer.sizes, np.bincount(finer.labels))
    result.save(tmp_path / "model")
    np.testing.assert_array_equal(eigencut.load(tmp_path / "model").predict(points), result.labels)
    result.plot(tmp_path / "plot.png")
    result.report(tmp_path / "report.html")
    assert "60,000" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "chunks", [((60_000,), 2), ((0, 5, 41_000, 0, 18_995, 0), 2), (2500, 1)], ids=str
)
def test_labels_are_independent_of_row_order_and_chunking(moons, chunks):
    points, truth = moons
    order = np.argsort(truth, kind="stable")
    result = eigencut.cluster(da.from_array(points[order], chunks=chunks), 2)
    assert ari(eigencut.cluster(points, 2).labels[order], result.labels.compute()) == 1


@pytest.mark.parametrize("lazy", [False, True])
def test_levels_splits_and_outliers_match_the_in_memory_result(tmp_path, lazy):
    centers = [[0, 0], [5, 0], [60, 0], [65, 0]]
    points = np.vstack([make_blobs(40_000, centers=centers, random_state=0)[0], [[30, 50]]])
    rows = da.from_array(points, chunks=(9000, 2)) if lazy else write_memmap(tmp_path, points)
    result, expected = eigencut.cluster(rows, 4), eigencut.cluster(points, 4)
    assert result.outliers[-1]
    assert len(result.levels) > 1
    for chunked, in_memory in (result, expected), (result.split(1, 2), expected.split(1, 2)):
        np.testing.assert_array_equal(chunked.labels, in_memory.labels)
        np.testing.assert_array_equal(chunked.outliers, in_memory.outliers)
        np.testing.assert_array_equal([*map(np.asarray, chunked.levels)], in_memory.levels)
    expected_labels = expected.predict(points, outlier=-1)
    np.testing.assert_array_equal(result.predict(rows, outlier=-1), expected_labels)


def test_chunks_of_unknown_length_are_supported(moons):
    rows = da.from_array(moons[0], chunks=(9000, 2))
    labels = eigencut.cluster(rows[rows[:, 0] < 1.9], 2).labels.compute()
    assert ari(moons[1][moons[0][:, 0] < 1.9], labels) > 0.99


@pytest.mark.parametrize("decimals", [1, 8])
def test_all_distinct_rows_are_nodes_if_there_are_few(moons, decimals):
    points = moons[0][: 60_000 if decimals == 1 else 300].round(decimals)
    result = eigencut.cluster(da.from_array(points, chunks=(len(points) // 7, 2)), 2)
    assert result.plan.n_representatives == len(np.unique(points, axis=0))
    np.testing.assert_array_equal(result.labels.compute(), eigencut.cluster(points, 2).labels)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_clusters", [3, "auto"])
def test_tiny_distant_cluster_is_detected(seed, n_clusters, monkeypatch):
    monkeypatch.undo()
    points, truth = make_blobs(
        [1_000_000, 999_980, 20], centers=[[0, 0], [12, 0], [70, 70]], random_state=seed
    )
    result = eigencut.cluster(da.from_array(points, chunks=(300_000, 2)), n_clusters)
    assert result.sizes.tolist() == [1_000_000, 999_980, 20]
    assert (result.labels.compute()[truth == 2] == 2).all()


def test_high_dimensional_chunks_are_standardized():
    points, truth = make_blobs(6000, 80, centers=4, random_state=0)
    points[:, 0] = np.random.default_rng(0).normal(0, 1e4, 6000)
    rows = da.from_array(points.astype(np.float32), chunks=(2500, 80))
    result = eigencut.cluster(rows, 4, scale=True, n_representatives=1000)
    assert ari(truth, result.labels.compute()) == 1
    np.testing.assert_array_equal(result.predict(points), result.labels)


def test_nan_error_reports_the_partition_and_row(tmp_path, moons):
    points = moons[0].copy()
    points[41_234, 1] = np.nan
    with pytest.raises(ValueError, match=r"In partition 4: .* NaN at row 41234, column 1"):
        eigencut.cluster(da.from_array(points, chunks=(10_000, 2)), 2)
    with pytest.raises(ValueError, match=r"rows\.npy: .* NaN at row 41234, column 1"):
        eigencut.cluster(write_memmap(tmp_path, points), 2)


@pytest.mark.parametrize(
    ("rows", "message"), [(da.zeros((0, 2)), "empty"), (da.zeros((9, 2, 2)), "1-D or 2-D")]
)
def test_invalid_shape_raises(rows, message):
    with pytest.raises(ValueError, match=message):
        eigencut.cluster(rows, 2)


def test_array_input_imports_neither_dask_nor_arrow():
    program = (
        "import sys, eigencut; eigencut.cluster([[0], [1], [9]], 2);"
        "assert not {'dask', 'pyarrow', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("kept_chunk_count", [0, 1000])
def test_wide_memmap_matches_memory_whether_or_not_points_are_kept(
    tmp_path, monkeypatch, kept_chunk_count
):
    monkeypatch.setattr("eigencut.graph.row_source.MAX_KEPT_CHUNKS", kept_chunk_count)
    points, truth = make_blobs(45_000, 24, centers=12, random_state=0)
    result = eigencut.cluster(write_memmap(tmp_path, points.astype(np.float32)), 12)
    assert (get_fit(result).row_map.nearest_nodes is not None) == bool(kept_chunk_count)
    expected = eigencut.cluster(points.astype(np.float32), 12)
    np.testing.assert_array_equal(result.labels, expected.labels)
    np.testing.assert_array_equal(result.predict(points[:500]), expected.labels[:500])
    assert ari(truth, result.labels) == 1
