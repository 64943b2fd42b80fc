import datetime
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from customers import make_customer_table
from scipy.spatial.distance import pdist

import eigencut
from eigencut.cli import main
from eigencut.errors import ClusteringWarning, get_command_text
from eigencut.inputs.tables.adapter import TableSchema
from eigencut.inputs.tables.fitting import fit_table


def encode_column(cells, name="a"):
    return fit_table(pd.DataFrame({name: cells}), False)[1]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Yes", "no", " YES"], [1, 0, 1]),
        (["Agree", "Strongly disagree", "neutral", "Somewhat agree"], [4, 1, 3, 3.5]),
        (["very_low", "high", "medium"], [1, 4, 3]),
        (["None", "severe", "mild"], [1, 4, 2]),
        (["Not at all (1)", "Very much (5)", "Very much (5)", "3"], [1, 5, 5, 3]),
        (["1 - Poor", "2", "3", "4", "5 - Great"], [1, 2, 3, 4, 5]),
        (pd.Categorical(["cadet", "major"], ["cadet", "captain", "major"], True), [1, 3]),
        (["ticked", None, "ticked", ""], [1, 0, 1, 0]),
        (pd.to_timedelta(["36h", "12h"]), [1.5, 0.5]),
    ],
)
def test_ordinal_levels_are_parsed_as_scores(cells, expected):
    assert encode_column(cells).ravel().tolist() == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["2021-02-01", "2023-07-25"],
        ["2021-02-01T00:00:00Z", "2023-07-25 02:00:00+02:00"],
        ["01/02/2021", "25/07/2023"],
        ["02/01/2021", "07/25/2023"],
        ["01.02.21", "25.07.23"],
        ["1 Feb 2021", "25 Jul 2023"],
        pd.PeriodIndex(["2021-02-01", "2023-07-25"], freq="D"),
        [20210201, 20230725],
        [20210201.0, 20230725.0],
        [datetime.date(2021, 2, 1), datetime.date(2023, 7, 25)],
        pd.to_datetime(["2021-02-01", "2023-07-25"]),
    ],
)
@pytest.mark.parametrize("repeat_count", [1, 3])
def test_dates_are_parsed_as_fractional_years(cells, repeat_count):
    years = encode_column(pd.Series(cells).repeat(repeat_count), "order date")[::repeat_count, 0]
    np.testing.assert_allclose(years, [2021 + 31 / 365, 2023 + 205 / 365], rtol=0, atol=0.003)


@pytest.mark.parametrize("template", ["[{}, {}]", "({}, {})", "[{} {}]", "POINT ({} {})", "{};{}"])
def test_vector_strings_are_expanded_to_columns(template):
    assert encode_column([template.format(1.5, -2.0), template.format(0.25, 3.0)]).tolist() == [
        [1.5, -2],
        [0.25, 3],
    ]


def test_rare_or_unseen_category_is_encoded_as_zeros():
    table = pd.DataFrame({"a": ["red", "Red", "blue", "blue", "mauve"]})
    encoder, points, _ = fit_table(table, False)
    assert encoder.fields[0].levels == ("Red", "blue")
    assert points.tolist() == [[1, 0], [1, 0], [0, 1], [0, 1], [0, 0]]
    assert encoder.encode_rows(pd.DataFrame({"a": ["BLUE", "green"]})).tolist() == [[0, 1], [0, 0]]


def test_seasons_are_parsed_as_categories():
    assert encode_column(["2019-20", "2020-21"] * 2).tolist() == [[1, 0], [0, 1]] * 2


def test_integer_categories_match_float_cells():
    encoder, _, _ = fit_table(pd.DataFrame({"a": pd.Categorical([7, 7, 9, 9])}), False)
    assert encoder.encode_rows(pd.DataFrame({"a": [9.0, 7.0]})).tolist() == [[0, 1], [1, 0]]


def test_missing_category_is_imputed_from_the_same_cluster():
    table, truth = make_customer_table(0)
    plans = np.array(["basic", "family", "business"])[truth]
    table["plan"] = np.where(np.arange(600) % 10, plans, None)
    encoder, points, _ = fit_table(table)
    columns = TableSchema(points.shape[1], encoder).describe_columns(np.arange(points.shape[1]))
    decoded = pd.DataFrame(
        encoder.decode_points(points), columns=[column.name for column in columns]
    )
    np.testing.assert_allclose(decoded["plan = family"], truth == 1, atol=1e-6)


@pytest.mark.parametrize(
    "table",
    [
        {"lat": [0, 0, 0, 90], "lon": [179, -179, -177, 5]},
        {"pickup_longitude": [179, -179, -177, 5], "pickup_latitude": [0, 0, 0, 90]},
        {"location": ["(0, 179)", "(0, -179)", "(0, -177)", "(90, 5)"]},
        {"geometry": ["POINT (179 0)", "POINT (-179 0)", "POINT (-177 0)", "POINT (5 90)"]},
    ],
)
def test_geographic_coordinates_are_mapped_to_a_sphere(table):
    distances = pdist(fit_table(pd.DataFrame(table))[1][:3])
    np.testing.assert_allclose(distances / distances[0], [1, 2, 1], rtol=1e-3)


def test_notes_list_each_column_kind():
    table, truth = make_customer_table(0)
    result = eigencut.cluster(table, 3)
    assert eigencut.accuracy(truth, result.labels) == 1
    assert fit_table(table)[2][:2] == (
        "Columns used (8): spend (log scale); age, stars (numbers); plan (categories); "
        "use (ordered); joined (dates); lat, lon (on the globe).",
        "Left out: name (names or too many values); member (unrelated to the other columns).",
    )
    assert (result.predict(table.assign(plan="new")) == result.labels).all()


@pytest.mark.parametrize("container", [list, tuple, pd.Index, np.array])
def test_explicit_columns_bypass_exclusion_heuristics(container):
    table = make_customer_table(0)[0].assign(id=np.arange(600))
    result = eigencut.cluster(table, 3, columns=container(["AGE", "member", "id"]))
    assert result.feature_names == ("age", "member", "id")


@pytest.mark.parametrize(
    ("data", "columns", "message"),
    [
        (make_customer_table(0)[0], ["aeg"], "no column 'aeg'. Available columns: name, spend"),
        (make_customer_table(0)[0], ["name"], "'name' cannot be a feature"),
        (make_customer_table(0)[0], "age", "a list of column names"),
        (make_customer_table(0)[0], [], "a list of column names"),
        (np.zeros((5, 2)), ["a"], "columns has no effect"),
        (["some", "texts"], ["a"], "columns has no effect"),
    ],
)
def test_invalid_columns_option_raises(data, columns, message):
    with pytest.raises(ValueError, match=message):
        eigencut.cluster(data, 2, columns=columns)


def test_columns_option_in_command_estimator_and_segment(tmp_path):
    table, _ = make_customer_table(0)
    table.to_csv(tmp_path / "table.csv", index=False)
    arguments = ["cluster", str(tmp_path / "table.csv"), "--columns", "age,plan", "--json"]
    assert json.loads(CliRunner().invoke(main, arguments).stdout)["features"] == ["age", "plan"]
    model = eigencut.SpectralClustering(3, columns=["age", "plan"]).fit(table)
    assert (model.predict(table) == model.labels_).all()
    with pytest.raises(ValueError, match="columns has no effect"):
        eigencut.segment(np.zeros((4, 4)), columns=["a"])


@pytest.fixture
def date_model(rng):
    """A table whose two clusters differ only in a date column, and its clustering."""
    days = rng.integers(200, size=300) + 2000 * (np.arange(300) % 2)
    table = pd.DataFrame(
        {"joined": pd.Timestamp("2015-01-01") + pd.to_timedelta(days, "D"), "x": rng.random(300)}
    )
    return table, eigencut.cluster(table, 2)


@pytest.mark.parametrize(
    "date_format", ["%Y-%m-%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%b %d, %Y"]
)
def test_predict_accepts_other_date_formats(date_model, date_format):
    table, result = date_model
    reformatted = table.assign(joined=table.joined.dt.strftime(date_format))
    assert result.predict(reformatted).tolist() == result.labels.tolist()


def test_ambiguous_day_month_order_raises(date_model):
    with pytest.raises(ValueError, match="whether the day or the month comes first"):
        date_model[1].predict(pd.DataFrame({"joined": ["03/04/2015"], "x": [0.5]}))


def test_unknown_column_error_names_the_command_flag():
    with pytest.raises(ValueError, match=r"^columns: there is no column") as caught:
        fit_table(pd.DataFrame({"max_size": [1.5, 2.5]}), columns=["age"])
    expected = "--columns: there is no column 'age'. Available columns: max_size."
    assert get_command_text(caught.value) == expected


@pytest.mark.parametrize(
    "date_format",
    [
        *("%m/%d/%Y %I:%M %p", "%d/%m/%y %I:%M:%S%p", "%Y-%m-%d %I:%M %p", "%b %d, %Y %I:%M %p"),
        *("%d-%b-%y", "%d %B %y", "%d%b%Y", "%A, %B %d, %Y", "%Y/%m/%d", "%Y年%m月%d日"),
        *("%Y-%m-%d %H:%M:%S UTC", "%Y-%m-%d %H:%M:%S.%f EST", "%a, %d %b %Y %H:%M:%S GMT"),
        "%d/%b/%Y:%H:%M:%S +0000",
    ],
)
def test_exported_date_formats_are_parsed(date_format):
    dates = pd.to_datetime(["2020-01-27 13:30", "2020-02-07 09:30", "2021-05-03 00:10"])
    expected = dates if "%M" in date_format else dates.normalize()
    years = encode_column(dates.strftime(date_format))
    np.testing.assert_allclose(years, encode_column(expected), rtol=0, atol=1e-6)


def test_new_rows_with_day_above_twelve_override_the_fitted_order():
    encoder, points, notes = fit_table(pd.DataFrame({"a": ["02/01/2023", "06/20/2023"]}), False)
    assert "Formats: a (month first)." in notes
    with pytest.warns(ClusteringWarning, match="read day first"):
        new_points = encoder.encode_rows(pd.DataFrame({"a": ["01/02/2023"] * 3 + ["20/06/2023"]}))
    np.testing.assert_array_equal(new_points[2:], points)


@pytest.mark.parametrize(
    "bands",
    [
        ["Under 18", "18-24", "25–34", "35 to 64", "65+"],
        ["<18", "18-24", "65 or older"],
        ["Less than $25,000", "$25,000 - $49,999", "$50-100k", "$100k+"],
        ["0", "1", "2", "3-5", "6+"],
        ["1-10 employees", "11-50 employees", "1,001-5,000 employees", "10,001+ employees"],
        ["(0, 9]", "(9, 20]", "(20, 100]"],
    ],
)
def test_bands_are_ranked(tmp_path, bands):
    table = pd.DataFrame({"a": bands[::-1] * 2, "b": 0.5})
    table.to_csv(tmp_path / "t.csv", index=False)
    expected = [*range(len(bands), 0, -1)] * 2
    for rows in table, eigencut.read(tmp_path / "t.csv"):
        encoder, points, _ = fit_table(rows, False)
        assert points[:, 0].tolist() == expected
        assert encoder.encode_rows(table)[:, 0].tolist() == expected


def test_new_band_is_interpolated():
    encoder = fit_table(pd.DataFrame({"a": ["10-20", "30-40"] * 2}), False)[0]
    assert encoder.encode_rows(pd.DataFrame({"a": ["20-30", "70+"]})).tolist() == [[1.5], [2]]


@pytest.mark.parametrize("numeral_count", [5, 20])
def test_numeral_among_words_is_a_level_however_frequent(numeral_count):
    encoder = fit_table(pd.DataFrame({"drive": ["4"] * numeral_count + ["f", "r"] * 6}), False)[0]
    points = encoder.encode_rows(pd.DataFrame({"drive": ["4", "f", "r", "f"]}))
    assert encoder.fields[0].kind == "category"
    assert (pdist(points) > 0).tolist() == [True, True, True, True, False, True]
