import numpy as np
import pandas as pd
import pytest

import eigencut
from eigencut.config.options import Options
from eigencut.inputs.dispatch import prepare_input


@pytest.fixture
def read_arff(tmp_path):
    def write_and_read(attributes, rows):
        header = "".join(f"@attribute {attribute}\n" for attribute in attributes)
        (tmp_path / "t.arff").write_text(f"@relation r\n{header}@data\n" + "\n".join(rows))
        return eigencut.read(tmp_path / "t.arff")

    return write_and_read


@pytest.mark.parametrize("separator", [",", "\t", " ", " , ", ",\t"])
def test_mixed_quotes_and_escapes_are_decoded(read_arff, separator):
    tokens = ["'a, b'", '"it\'s, {1}"', r"'it\'s'", r'"\"\\n\t\n\%\101\u00e9"', "O'Hara"]
    expected = ["a, b", "it's, {1}", "it's", '"\\n\t\n%Aé', "O'Hara"]
    attributes = [r"'x\'s' real", '"the text" string', f"kind {{{', '.join(tokens)}}}"]
    rows = [separator.join([f"'{i}'", token, token]) for i, token in enumerate(tokens)]
    table = read_arff(attributes, rows)
    assert table.to_dict("list") == {"x's": [0, 1, 2, 3, 4], "the text": expected, "kind": expected}
    assert list(table["kind"].cat.categories) == expected


@pytest.mark.parametrize(
    "rows", [["1,5", "2,7,{3}", "4,6, { 0.5 } % x"], ["1 5", "2 7 {3}", "4 6,{.5}"]]
)
def test_instance_weights_are_sample_weights_and_not_features(read_arff, rows):
    table = read_arff(["x real", "y real"], rows)
    assert table.to_numpy().tolist() == [[1, 5, 1], [2, 7, 3], [4, 6, 0.5]]
    for options, expected in [({}, [1, 3, 0.5]), ({"sample_weight": [2, 2, 1]}, [2, 2, 1])]:
        prepared = prepare_input(table, Options.from_keywords(**options))
        assert prepared.schema.encoder.feature_names == ("x", "y")
        np.testing.assert_array_equal(prepared.options.per_row["sample_weight"], expected)


@pytest.mark.parametrize(
    ("date_format", "text", "expected"),
    [
        ("", "2020-02-03T04:05:06", "2020-02-03 04:05:06"),
        ("dd/MM/yyyy", "03/02/2020", "2020-02-03"),
        ("ddMMyy", "030220", "2020-02-03"),
        ("\"yyyy-MM-dd'T'HH:mm:ss.SSSZ\"", "2020-02-03T04:05:06.500+0100", "2020-02-03 03:05:06.5"),
        ("'EEE, d MMMM yyyy h:mm a'", "'Mon, 3 February 2020 4:05 PM'", "2020-02-03 16:05"),
    ],
)
def test_dates_follow_the_declared_format(read_arff, date_format, text, expected):
    table = read_arff(["x real", f"t DATE {date_format}"], [f"1,{text}", "2,?"])
    assert table["t"].tolist() == [pd.Timestamp(expected), pd.NaT]


def test_date_in_another_format_warns(read_arff):
    with pytest.warns(eigencut.ClusteringWarning, match="dd/MM/yyyy.*'02/30/2020' in row 2"):
        read_arff(["t date dd/MM/yyyy"], ["03/02/2020", "02/30/2020"])


@pytest.mark.parametrize("separator", [",", "\t", " ", " , ", ",\t"])
def test_arff_supports_categories_and_comments(tmp_path, separator):
    rows = [("1", "high"), ("2", "'5 % off' % a remark"), ("3", "?"), ("4", "odd")]
    header = "@relation r\n@attribute x real % cm\n@attribute c {low, '5 % off',high} % {kind}\n"
    (tmp_path / "t.arff").write_text(header + "@data\n" + "\n".join(map(separator.join, rows)))
    table = eigencut.read(tmp_path / "t.arff")
    assert table["x"].tolist() == [1, 2, 3, 4]
    assert list(table["c"].cat.categories) == ["low", "5 % off", "high", "odd"]
    assert table["c"].cat.codes.tolist() == [2, 1, -1, 3]


def test_relational_arff_raises(tmp_path):
    (tmp_path / "t.arff").write_text(
        "@attribute b relational\n@attribute x real\n@end b\n@data\n'1'"
    )
    with pytest.raises(ValueError, match="relational attribute"):
        eigencut.read(tmp_path / "t.arff")


def test_sparse_rows_default_to_zero_and_the_first_level(read_arff):
    attributes = ["x real", "kind {'a b', c}", "y integer"]
    table = read_arff(attributes, ["{0 1.5, 1 c}", "{}", "{ 1 'a b', 2 ? }, {3}", "2,c,7"])
    assert table.fillna({"y": -1}).to_dict("list") == {
        "x": [1.5, 0, 0, 2],
        "kind": ["c", "a b", "a b", "c"],
        "y": [0, 0, -1, 7],
        "instance weight": [1, 1, 3, 1],
    }


@pytest.mark.parametrize("row", ["{2 1}", "{x 1}", "{0}"])
def test_invalid_sparse_entry_raises(read_arff, row):
    with pytest.raises(ValueError, match="an index below 2 and a value"):
        read_arff(["x real", "y real"], [row])
