import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import eigencut
from eigencut.clustering import get_fit
from eigencut.inputs.chunked import RowGroups
from eigencut.partition.metrics import compute_ari as ari


def write_partitions(directory, table, stops):
    directory.mkdir()
    for index, (start, stop) in enumerate(zip([0, *stops], [*stops, len(table)], strict=True)):
        table.iloc[start:stop].to_parquet(directory / f"part.{index}.parquet", row_group_size=7000)
    return directory


def test_column_selection_and_scaling_match_the_in_memory_fit(table):
    expected = eigencut.cluster(table, 2)
    result = eigencut.cluster(dd.from_pandas(table, npartitions=5), 2)
    assert result.feature_names == ("width", "height", "kind")
    assert get_fit(result).schema.notes[:2] == get_fit(expected).schema.notes[:2]
    np.testing.assert_allclose(
        get_fit(result).schema.encoder.scaler.scale,
        get_fit(expected).schema.encoder.scaler.scale,
        rtol=0.03,
    )
    assert ari(expected.labels, result.labels.compute()) > 0.999
    np.testing.assert_array_equal(result.predict(table), result.labels)


def test_labels_are_independent_of_file_order_and_size(tmp_path, table):
    table.to_parquet(tmp_path / "one.parquet")
    expected = eigencut.cluster(tmp_path / "one.parquet", 2)
    by_class = table.sort_values("kind")
    stops = [0, 3, 3, *range(100, 1000, 100), 45_000]
    directory = write_partitions(tmp_path / "parts", by_class, stops)
    (directory / "_SUCCESS").touch()
    (directory / ".half-written.parquet").touch()
    result = eigencut.cluster(str(directory), 2)
    np.testing.assert_array_equal(
        get_fit(result).schema.encoder.scaler.scale, get_fit(expected).schema.encoder.scaler.scale
    )
    assert ari(expected.labels[by_class.index], result.labels) == 1
    assert ari(by_class["kind"], result.labels) > 0.99


def test_hive_partition_keys_become_categorical_columns(tmp_path, table, moons):
    table.drop(columns="kind").assign(label=moons[1]).to_parquet(
        tmp_path / "parts", partition_cols=["label"]
    )
    result = eigencut.cluster(tmp_path / "parts", 2)
    assert list(result.profile()) == ["width", "height", "label = 0", "label = 1"]
    assert ari(np.sort(moons[1]), result.labels) > 0.99
    chosen = eigencut.cluster(tmp_path / "parts", 2, columns=["width", "height"])
    assert chosen.feature_names == ("width", "height")


def test_duplicate_rows_are_weighted_in_the_sample(tmp_path):
    table = pd.DataFrame({"plan": ["a", "b", "c"], "town": ["p", "q", "r"]})
    table = table.loc[np.repeat([0, 1, 2], [9000, 5000, 1000])]
    result = eigencut.cluster(write_partitions(tmp_path / "parts", table, [4000]), 3)
    assert (
        get_fit(result).schema.encoder.fields
        == get_fit(eigencut.cluster(table, 3)).schema.encoder.fields
    )
    assert result.sizes.tolist() == [9000, 5000, 1000]


def test_vector_column_is_expanded_and_string_lists_are_excluded(tmp_path, moons):
    points, truth = (part[:3000] for part in moons)
    frame = pd.DataFrame({"vector": list(points), "tags": [["a", "b"]] * 3000})
    result = eigencut.cluster(write_partitions(tmp_path / "parts", frame, [1000]), 2)
    assert result.feature_names == ("vector[0]", "vector[1]")
    assert ari(truth, result.labels) > 0.99


def test_missing_values_are_imputed(tmp_path, table, moons):
    table = table.copy()
    table.loc[::1000, "height"] = np.nan
    result = eigencut.cluster(write_partitions(tmp_path / "parts", table, [20_000]), 2)
    assert "Gaps (height: 60) were filled" in repr(result)
    assert ari(moons[1], result.labels) > 0.99
    lazy = eigencut.cluster(dd.from_pandas(table, npartitions=3), 2).labels
    np.testing.assert_array_equal(lazy.compute(), result.labels)


def test_invalid_cell_warning_reports_the_row(table):
    table = table.copy()
    table.loc[50_123, "height"] = np.inf
    with pytest.warns(eigencut.ClusteringWarning, match="'height' .* 'inf' in row 50124"):
        eigencut.cluster(dd.from_pandas(table, npartitions=3), 2)


def test_loaded_model_predicts_on_a_parquet_path(tmp_path, table):
    directory = write_partitions(tmp_path / "parts", table, [20_000])
    result = eigencut.cluster(directory, 2)
    result.save(tmp_path / "model")
    np.testing.assert_array_equal(
        eigencut.load(tmp_path / "model").predict(directory), result.labels
    )


def test_text_model_raises_for_parquet(tmp_path, table):
    with pytest.raises(ValueError, match="text_model has no effect"):
        eigencut.cluster(write_partitions(tmp_path / "parts", table, []), 2, text_model="any")


def test_error_names_the_invalid_file(tmp_path, table):
    directory = write_partitions(tmp_path / "parts", table, [20_000])
    table[["n", "width"]].head(10).to_parquet(directory / "part.2.parquet")
    with pytest.raises(ValueError, match=r"part\.2\.parquet: The new rows lack columns .*: height"):
        eigencut.cluster(directory, 2)
    (directory / "part.2.parquet").write_bytes(b"PAR1 truncated")
    with pytest.raises(ValueError, match=r"part\.2\.parquet: The file cannot be read as Parquet"):
        eigencut.cluster(directory, 2)


def test_empty_parquet_raises(tmp_path, table):
    with pytest.raises(ValueError, match="empty"):
        eigencut.cluster(write_partitions(tmp_path / "parts", table.head(0), []), 2)


@pytest.mark.parametrize("is_vector_column", [False, True])
def test_wide_parquet_is_read_twice(tmp_path, monkeypatch, is_vector_column):
    points, truth = make_blobs(45_000, 24, centers=12, random_state=0)
    points, row_counts, iter_batches = points.astype(np.float32), [], RowGroups.iter_batches
    frame = pd.DataFrame({"v": list(points)} if is_vector_column else points).rename(columns=str)
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=10_000)

    def count_rows(row_groups):
        for batch in iter_batches(row_groups):
            row_counts.append(len(batch))
            yield batch

    monkeypatch.setattr(RowGroups, "iter_batches", count_rows)
    labels = eigencut.cluster(tmp_path / "rows.parquet", 12).labels
    assert sum(row_counts) == 2 * len(points)
    assert eigencut.accuracy(truth, labels) == 1
