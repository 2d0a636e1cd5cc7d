"""Tables as people save them, and what becomes of their columns."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from sklearn.preprocessing import StandardScaler

from regulax.data import Data, caveats, cells, encoding, load, split
from regulax.data.inspection import summarize
from regulax.errors import InputError


def shop(count=60, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "order_id": np.arange(count) + 7,
            "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, count), "D"),
            "balance": np.where(np.arange(count) % 9, rng.normal(0, 9000, count).round(2), np.nan),
            "city": rng.choice(["New York", "Köln", "Paris"], count),
            "remark": [f"a few words on order {n}" for n in range(count)],
            "churn": rng.choice(["yes", "no"], count),
        }
    )


@pytest.fixture
def loaded(tmp_path):
    def load_text(content, target="churn", name="shop.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(Data(tmp_path / name, target=target, **options))

    return load_text


def csv(frame=None, **options):
    return (shop() if frame is None else frame).to_csv(index=False, **options)


def changed(**changes):
    frame = shop()
    return frame.assign(**{name: frame[name].map(f, "ignore") for name, f in changes.items()})


HEADER, *LINES = csv().splitlines(keepends=True)
SAVED = {
    "tabs": csv(sep="\t"),
    "semicolons and decimal commas": csv(sep=";", decimal=","),
    "a byte-order mark and CRLF": "\ufeff" + csv(lineterminator="\r\n"),
    "a title": "Orders, by day\n\n" + csv(),
    "a padded title": "Orders,,,,,\n,,,,,\n" + csv(),
    "empty rows": HEADER + "\n,,,,,\n".join(LINES) + "\n \n",
    "spaces after commas": csv().replace(",", ", "),
    "commas at the end": csv(lineterminator=",\n"),
    "quotes": csv(quoting=1),
    "an index": shop().to_csv(),
    "capitals": csv().upper(),
    "mixed case and full stops": HEADER
    + "".join(LINES[:9]).replace("yes", "Yes.")
    + "".join(LINES[9:]),
    "other orders": csv(shop().iloc[::-1, ::-1]),
    "question marks": csv(na_rep="?"),
    "dashes": csv(na_rep=" - "),
    "a spreadsheet's error": csv(na_rep="#N/A"),
    "thousands": csv(changed(balance="{:,.2f}".format)),
    "money": csv(changed(balance=lambda v: f"${v:,.2f}" if v > 0 else f"(${-v:,.2f})")),
    "units": csv(changed(balance="{} kg".format)),
    "days first": csv(date_format="%d/%m/%Y"),
    "months first": csv(date_format="%m/%d/%Y"),
    "months by name": csv(date_format="%d %b %Y"),
    "a total": csv() + "Total,,123.5,,,\n",
    "two files joined": HEADER + "".join(LINES[:20]) + HEADER + "".join(LINES[20:]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_is_the_same_data(loaded, form):
    clean, saved = load(Data(shop(), target="churn")), loaded(SAVED[form])
    assert saved.fingerprint == clean.fingerprint
    assert [name.lower() for name in saved.classes] == ["no", "yes"]


def test_other_formats_are_the_same_data(loaded, tmp_path):
    typed = shop().astype({"city": "category", "balance": "Float64"})
    others = [
        loaded(shop().to_parquet(), name="shop.parquet"),
        loaded(gzip.compress(csv().encode()), name="shop.csv.gz"),
        loaded(csv().encode("cp1252")),
        load(Data(typed, target="churn")),
    ]
    assert {own.fingerprint for own in others} == {loaded(csv()).fingerprint}


def test_columns_get_their_kinds_and_values(loaded):
    dataset, frame = loaded(csv()), shop()
    kinds = ["identifier", "date", "number", "category", "free text", "target"]
    assert list(dataset.findings.kinds.values()) == kinds
    assert "2 columns were left out: order_id (identifier), remark (free text)." in dataset.notes
    rows = [int(place[4:-1]) for place in dataset.places_of(np.arange(60))]
    day = frame.day.dt
    days = (frame.day - pd.Timestamp(0)).dt.days
    city = frame.city.map({"Köln": 0, "New York": 1, "Paris": 2})
    expected = np.c_[frame.balance, city, days, day.month, day.day_of_week]
    np.testing.assert_array_equal(dataset.inputs, np.float32(expected[rows]))
    assert [dataset.classes[label] for label in dataset.labels] == frame.churn[rows].tolist()


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=8),
    st.sampled_from([("", "."), (",", "."), (" ", ","), (".", ","), ("'", "."), ("", ",")]),
)
def test_a_number_is_read_back_in_any_convention(cents, marks):
    table = str.maketrans({",": marks[0], ".": marks[1]})
    texts = pd.Series([f"{own / 100:,.2f}".translate(table) for own in cents])
    values, strays = cells.numbers(texts, None)
    assert values == pytest.approx(np.divide(cents, 100)) and not strays.any()


def test_text_far_down_a_column_of_numbers_is_missing(loaded, monkeypatch):
    monkeypatch.setattr("regulax.data.table._CHUNK_CELLS", 600)
    frame = shop(700).astype({"balance": object})
    frame.loc[650, "balance"] = "see note"
    dirty = loaded(csv(frame, sep=";").replace(".", ","))
    assert any("1 cell of column 'balance'" in note for note in dirty.notes)
    assert dirty.fingerprint == loaded(csv(frame.replace("see note", np.nan))).fingerprint


def test_files_without_a_header_whose_labels_differ_by_a_full_stop(loaded, tmp_path):
    def lines(seed, end):
        frame = shop(seed=seed)[["balance", "city", "churn"]]
        return csv(frame, header=False, na_rep="?", lineterminator=f"{end}\n").replace(",", ", ")

    (tmp_path / "shop.test").write_text("|1x3 Cross validator\n" + lines(1, "."))
    dataset = loaded(lines(0, ""), "-1", "shop.data", test=tmp_path / "shop.test")
    assert dataset.classes == ("no", "yes")
    assert dataset.counts["test"] == shop(seed=1).churn.value_counts().to_dict()
    with pytest.raises(InputError, match=r"no header.* 0 to 2.*Likely ones: 2 \(no, yes\)"):
        loaded(lines(0, ""), "churn")


def test_spaces_separate_columns_too(loaded):
    text = "".join(f" A{n % 3}  {n / 7:.2f} {n % 2 + 1} \n" for n in range(30))
    dataset = loaded(text, "2", "german.data")
    assert (len(dataset.labels), dataset.classes) == (30, ("1", "2"))
    assert [column.kind for column in dataset.columns] == ["category", "number"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (csv(), {"target": None}, r"Likely ones: churn \(no, yes\); city"),
        (csv(), {"target": "chrun"}, "Did you mean 'churn'"),
        (csv(), {"drop": ["town"]}, "no column of shop.csv named 'town'"),
        (csv(), {"drop": ["churn"]}, "is the target"),
        (csv(), {"drop": ["day", "balance", "city"]}, "nothing to predict.*order_id"),
        (csv(), {"task": "regression"}, "needs numbers, and 60 labels are none"),
        (csv(), {"target": "day"}, "holds dates"),
        (csv(), {"target": "balance", "classes": ["a", "b"]}, "a regression has none"),
        (csv(), {"test": "nowhere.csv"}, "no test file"),
        (csv(), {"test": shop().drop(columns="churn")}, "has no column 'churn'"),
        (csv(), {"test": shop(seed=1).drop(columns="city")}, "lacks 1 column: city"),
        (csv(), {"test": shop(seed=1).assign(balance="much")}, "Expected a number in 60 cells"),
        (csv(na_rep="0").replace(",0,", ",much,", 1), {"target": "balance"}, "row 0 .* has 'much'"),
        (csv().replace("Paris", "Paris, TX", 1), {}, "has 7 cells, and the table has 6"),
        (csv(shop().assign(day="01/02/2024")), {}, "no date that tells day from month"),
        ("x;churn\n1,234;a\n2,345;b\n", {}, "1,234, whose comma could mark"),
        (csv().encode("utf-16"), {}, "not text in UTF-8"),
        (HEADER, {}, "has no rows"),
        ("", {}, "has no rows"),
        (b"PK", {"name": "shop.xlsx"}, "Save it as CSV"),
        (b"no", {"name": "shop.parquet"}, "Cannot read"),
        (csv(shop().assign(y=1.7e9 + np.arange(60) / 2)), {"target": "y"}, "Subtract a constant"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_a_bad_table_is_refused_with_its_cause(loaded, content, options, message):
    with pytest.raises(InputError, match=message):
        loaded(content, **options)


def test_options_for_columns_need_a_table():
    with pytest.raises(InputError, match="target is for a table"):
        load(Data("digits", target="y"))


def test_rows_without_a_target_are_counted_but_none_is_a_class(loaded):
    labels = ["none", "mild", "NA", "none", "mild", ""] * 10
    dataset = loaded(csv(shop().assign(churn=labels)))
    assert dataset.counts == {"train": {"mild": 20, "none": 20}}
    assert "20 rows of shop.csv have no 'churn', and cannot be used." in dataset.notes


def test_letter_case_is_kept_where_it_is_the_class(loaded):
    assert len(loaded(csv(shop().assign(churn=list("aAbBcCdDeE") * 6))).classes) == 10


@pytest.mark.parametrize(
    ("values", "task", "is_regression", "is_stated"),
    [
        (np.arange(60) / 7, None, True, False),
        (np.arange(60) % 2, None, False, False),
        (np.arange(60) % 6 + 3, None, False, True),
        (np.arange(60) % 6 + 3, "regression", True, False),
        (np.arange(60) ** 2, None, True, True),
        (np.arange(60) % 3 / 2, "classification", False, False),
    ],
)
def test_the_task_follows_from_the_target(values, task, is_regression, is_stated):
    dataset = load(Data(shop().assign(churn=values), target="churn", task=task))
    assert (not dataset.classes) == is_regression
    assert any("--task" in note for note in dataset.notes) == is_stated


def test_arrays_of_whole_numbers_are_classes_unless_hardly_any_repeats():
    x = np.arange(300.0)[:, None]
    assert len(load(Data.from_arrays(x, np.arange(300) % 100 * 7)).classes) == 100
    assert load(Data.from_arrays(x, np.arange(300) * 7)).labels.max() == 299 * 7


def test_a_column_of_groups_stays_on_one_side_and_is_no_feature():
    data = Data(shop().assign(patient=np.arange(60) // 3), target="churn", groups="Patient")
    dataset = load(data)
    assert "patient" not in [column.name for column in dataset.columns]
    parts = vars(split(dataset, data, 0)).values()
    patients = [{int(p[4:-1]) // 3 for p in dataset.places_of(part.rows)} for part in parts]
    assert sum(map(len, patients)) == len(set().union(*patients)) == 20


@pytest.mark.parametrize("target", ["churn", "spend"])
def test_a_column_that_gives_the_target_away_is_named(target):
    frame = shop(300).assign(spend=np.random.default_rng(1).gamma(1, 50, 300))
    leak = frame.churn.map({"yes": "left", "no": "here"}) if target == "churn" else frame.spend**2
    data = Data(frame.assign(later=leak), target=target)
    summary = summarize(load(data), data)
    assert [own["name"] for own in summary["columns"] if own["gives_target_away"]] == ["later"]
    assert "--drop later" in caveats(load(data), data)[0]


def encoded(frame, rows, bins=None):
    dataset = load(Data(frame, target="y"))
    order = np.argsort([int(place[4:-1]) for place in dataset.places_of(np.arange(len(frame)))])
    columns = encoding.fitted(dataset, order[rows], bins)
    code = encoding.encoding_of(columns, dataset.columns)
    mean, deviation = encoding.moments(dataset, order[rows], code)
    raw = code(np.asarray(dataset.inputs[order]))
    return columns, raw, (raw - mean) / deviation


def test_what_is_fitted_sees_only_the_training_rows():
    x, kinds = [0, 1, 2, 3, 4, np.nan, 2.5, 500], list("aabbcxxx")
    columns, raw, _ = encoded(pd.DataFrame({"k": kinds, "x": x, "y": [0, 1] * 4}), np.s_[:5], 2)
    assert (columns[0].categories, columns[1].edges, columns[1].median) == (
        ("a", "b"),
        (0, 2, 4),
        2,
    )
    np.testing.assert_array_equal(raw[:, :2], [[1, 0]] * 2 + [[0, 1]] * 2 + [[0, 0]] * 4)
    assert not raw[:, 2:4].any()
    pieces = [[0, 0], [0.5, 0], [1, 0], [1, 0.5], [1, 1], [1, 0], [1, 0.25], [1, 2]]
    np.testing.assert_array_equal(raw[:, 4:], np.c_[pieces, np.isnan(x)])


def test_one_bin_is_the_standardized_column():
    x = np.random.default_rng(0).normal(5, 3, 50)
    found = encoded(pd.DataFrame({"x": x, "y": np.arange(50) % 2}), np.s_[:40], 1)[2]
    expected = StandardScaler().fit(x[:40, None]).transform(x[:, None])
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_code_for_missing_flattens_no_column_and_a_time_stamp_keeps_its_digits():
    frame = pd.DataFrame({"a": np.r_[np.arange(49) / 7, -999_999], "b": 1.7e9 + np.arange(50) / 2})
    found = encoded(frame.assign(y=np.arange(50) % 2), np.s_[:], 1)[2]
    assert found[:49, 0].std() > 0.7 and len(np.unique(found[:, 1])) == 50


def test_many_categories_give_few_inputs():
    kinds = np.r_[np.arange(6000) % 2000, np.full(50, 1234)]
    frame = pd.DataFrame({"k": [f"k{n}" for n in kinds], "y": np.arange(6050) % 2})
    (column,), raw, _ = encoded(frame, np.s_[:])
    assert raw.shape[1] == encoding.MOST_CATEGORIES and "k1234" in column.categories


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target", "rows", "classes", "missing"),
    [
        ("titanic.csv", "Survived", 891, 2, {"Age": 177, "Embarked": 2}),
        ("penguins.csv", "sex", 333, 2, {}),
        ("german.data", "20", 1000, 2, {}),
        ("adult.test", "14", 16281, 2, {"1": 963, "6": 966, "13": 274}),
        ("housing.csv", "median_house_value", 20640, 0, {"total_bedrooms": 207}),
        ("winequality-red.csv", "quality", 1599, 6, {}),
        ("uci/energy/data.txt", "8", 768, 0, {}),
        ("uci/kin8nm/data.txt", "8", 8192, 0, {}),
    ],
)
def test_real_tables(real_data, name, target, rows, classes, missing):
    dataset = load(Data(real_data / "tables" / name, target=target))
    assert (len(dataset.labels), len(dataset.classes)) == (rows, classes)
    assert {own.name: own.missing for own in dataset.columns if own.missing} == missing
    assert not dataset.findings.giveaways
