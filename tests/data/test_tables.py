"""Tables as people save them, and what becomes of their columns."""

import dataclasses
import gzip

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, strategies as st
from sklearn.preprocessing import StandardScaler

from regulax.data import Data, caveats, cells, encoding, load, split
from regulax.data.inspection import summarize
from regulax.deploy.inputs import Reader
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
    "a row of units": HEADER + "number,date,dollars,name,text,answer\n" + "".join(LINES),
    "a rule": HEADER + "---,---,---,---,---,---\n" + "".join(LINES),
    "cells of several lines": csv(changed(remark="{},\nand, well, more, and more\n".format)),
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
    monkeypatch.setattr("regulax.data.delimited._CHUNK_CELLS", 600)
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


def in_order(dataset):
    """(inputs, labels), in the order of the table's rows."""
    places = dataset.places_of(np.arange(len(dataset.labels)))
    order = np.argsort([int(place[4:-1]) for place in places])
    labels = [dataset.classes[n] if dataset.classes else n for n in dataset.labels[order]]
    return np.asarray(dataset.inputs)[order], labels


def beside(values, **options):
    """A file with the column x, one other feature and a target."""
    rows = np.arange(len(values))
    return csv(pd.DataFrame({"x": values, "z": rows * 7 % 11, "churn": rows % 2}), **options)


@pytest.mark.parametrize("plain", [0, 600])
def test_a_point_between_semicolons_is_read_only_if_some_number_tells(loaded, plain):
    values = ["950"] * plain + ["950", "1.250", "12.000"]
    with pytest.raises(InputError, match=r"1\.250, whose point could mark"):
        loaded(beside(values, sep=";"))
    for telling, expected in (("1.250.000", 12000), ("0,5", 12000), ("0.5", 12)):
        assert in_order(loaded(beside([*values, telling], sep=";")))[0][-2, 0] == expected
    assert in_order(loaded(beside(values)))[0][-1, 0] == 12


@pytest.mark.parametrize("forms", [("{}", "{}k", "{}k"), ("${}", "€{}", "¥{}"), ("{} kg", "{} g")])
def test_numbers_in_several_units_are_not_put_on_one_scale(loaded, forms):
    text = beside([forms[n % len(forms)].format(n + 1.5) for n in range(60)])
    assert loaded(text).findings.kinds["x"] == "mixed units"
    with pytest.raises(InputError, match="'x' mixes units"):
        loaded(text, "x")
    assert loaded(beside([form.format(3) for form in forms] * 20)).columns[0].kind == "category"


def test_a_test_table_must_have_the_same_unit(loaded):
    def weights(form):
        return shop().assign(balance=[form.format(n + 1.5) for n in range(60)])

    for trained, target in (("{} kg", "churn"), ("{}", "churn"), ("{} kg", "balance")):
        with pytest.raises(InputError, match=r"unit.*lb"):
            loaded(csv(weights(trained)), target, test=weights("{} lb"))


@pytest.mark.parametrize("header", [True, False])
def test_rows_with_words_for_all_their_numbers_are_examples(loaded, header):
    frame = shop()[["balance", "city", "churn"]].assign(age=np.arange(60) % 25).astype(object)
    frame.loc[::10, ["balance", "age"]] = "unknown"
    dataset = loaded(csv(frame, header=header), "2")
    assert len(dataset.labels) == 60
    assert not header or dataset.fingerprint == load(Data(frame, target="churn")).fingerprint


def test_an_example_may_be_called_mean_and_a_first_row_may_be_sparse(loaded):
    assert len(loaded(csv() + "Mean,2023-01-05,1.5,Paris,,yes\n").labels) == 61
    lines = csv(shop()[["churn", "balance", "city", "day"]], header=False)
    assert len(loaded("yes,,,\n" + lines, "0").labels) == 61
    titled = loaded("Orders,,,\n" + lines, "0")
    assert titled.classes == ("no", "yes") and "1 line of shop.csv (Orders)" in titled.notes[0]


@pytest.mark.parametrize("header", ["a,b,c\n", ""])
@pytest.mark.parametrize("odd", [",,", "1.5,,", "1.5", "unknown,unknown,x", "Mean,2,x", "Total,2,"])
@pytest.mark.parametrize("place", [0, 1, 3])
def test_every_line_of_a_new_file_gets_its_row(loaded, tmp_path, header, odd, place):
    frame = pd.DataFrame({"a": np.arange(30) / 7, "b": np.arange(30) % 7, "c": list("xyz") * 10})
    dataset = loaded(csv(frame.assign(y=np.arange(30) % 2), header=bool(header)), "3")
    layout = {} if header else {"width": 4, "target": 3}
    fields = [*map(dataclasses.asdict, dataset.columns)]
    lines = ["1,2,x", "2,2,x", "3,2,x"]
    lines.insert(place, odd)
    (tmp_path / "new.csv").write_text(header + "\n".join(lines))
    reader = Reader({"preprocessing": {"layout": layout}, "columns": fields})
    [(names, rows)] = reader.files([tmp_path / "new.csv"])
    assert len(names) == 4 and np.delete(rows[:, 0], place).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (["1.1", "1.10", "1.2"], "classification"),
        *((["3G", "4G", "5G"], task) for task in (None, "classification")),
        *((["007", "010", "100"], task) for task in (None, "classification")),
        *((["1", "2", "3"] * 19 + ["1", "2", "other"], task) for task in (None, "classification")),
    ],
)
def test_labels_keep_their_spelling(loaded, labels, task):
    frame = shop().assign(churn=np.resize(labels, 60))
    for dataset in (loaded(csv(frame), task=task), load(Data(frame, target="churn", task=task))):
        assert in_order(dataset)[1] == frame.churn.tolist()


def test_labels_that_are_one_number_or_two_classes_are_refused(loaded):
    text = csv(shop().assign(churn=["1.1", "1.10", "1.2"] * 20))
    with pytest.raises(InputError, match=r"1\.1 and 1\.10.*--task"):
        loaded(text)
    assert len(set(loaded(text, task="regression").labels)) == 2
    assert loaded(csv(shop().assign(churn=[0.0, 1.0] * 30))).classes == ("0", "1")


@pytest.mark.parametrize("word", ["<0.1", "unknown", "#DIV/0!"])
@pytest.mark.parametrize("share", [0.15, 0.6])
def test_a_word_that_recurs_among_numbers_is_missing(loaded, word, share):
    values, is_word = np.arange(100) / 4, np.random.default_rng(0).random(100) < share
    dataset = loaded(beside(np.where(is_word, word, values.astype(str))))
    np.testing.assert_array_equal(in_order(dataset)[0][:, 0], np.where(is_word, np.nan, values))


def test_whole_numbers_count_the_rows_only_if_they_are_in_order(loaded):
    doses = np.random.default_rng(0).permutation(50) + 20
    assert loaded(csv(shop(50).assign(dose=doses))).findings.kinds["dose"] == "number"
    assert loaded(csv(shop(50).assign(n=np.sort(doses)))).findings.kinds["n"] == "identifier"


@pytest.mark.parametrize("closed", [11, 50, None])
def test_a_stray_quote_that_swallows_rows_is_refused(loaded, closed):
    lines = [*LINES]
    for row in filter(None, (10, closed)):
        lines[row] = lines[row].replace("a few", '"a few')
    with pytest.raises(InputError, match=r"quote .*(not|never) closed"):
        loaded(HEADER + "".join(lines))


def test_text_of_two_lines_with_commas_is_no_stray_quote(loaded):
    frame = pd.DataFrame({"x": [f"Flat, top\nRoad, {n % 3}" for n in range(30)], "y": [0, 1] * 15})
    assert len(loaded(csv(frame), "y").labels) == 30


def test_long_group_numbers_stay_apart_beside_an_empty_cell(loaded, tmp_path):
    ids = [None, *(2**60 + n // 3 for n in range(59))]
    frame = shop().assign(pid=pd.array(ids, "Int64"))
    bare = pyarrow.Table.from_pandas(frame).replace_schema_metadata()  # as other programs write it
    pyarrow.parquet.write_table(bare, tmp_path / "shop.parquet")
    in_parquet = load(Data(tmp_path / "shop.parquet", target="churn", groups="pid"))
    assert len(set(loaded(csv(frame), groups="pid").groups)) == len(set(in_parquet.groups)) == 21
    with pytest.raises(InputError, match="floats too large"):
        load(Data(frame.astype({"pid": float}), target="churn", groups="pid"))


def test_an_index_with_a_name_is_a_column(loaded):
    frame, clean = shop().set_index("city"), loaded(csv()).fingerprint
    assert loaded(frame.to_parquet(), name="shop.parquet").fingerprint == clean
    assert load(Data(frame, target="churn")).fingerprint == clean
    assert load(Data(frame.set_axis(frame.index[::-1]), target="churn")).fingerprint != clean


@pytest.mark.parametrize(
    "target", [np.arange(30) % 2, np.arange(60) % 10 == 0, np.arange(20) / 7], ids=len
)
def test_a_copy_of_the_target_is_named_in_a_small_table(target):
    frame = shop(len(target)).assign(churn=target, same=target)
    assert load(Data(frame, target="churn")).findings.giveaways == ["same"]


@pytest.mark.parametrize("form", ["%d/%m/%y", "%d.%m.%y", "%d-%b-%y %H:%M"])
@pytest.mark.parametrize("years", [(1965, 1999), (1931, 2005), (1995, 2040), (2019, 2024)])
def test_years_of_two_digits_lie_together(form, years):
    days = pd.DatetimeIndex([f"{year}-12-31" for year in range(years[0], years[1] + 1)], tz="UTC")
    texts = pd.Series(days.strftime(form))
    found, year = cells.dates(texts, True)
    assert list(found) == list(days)
    assert cells.dates(texts[:1], True, year)[0][0] == days[0]  # as a new file is read


@pytest.mark.parametrize(
    ("texts", "are_dates"),
    [
        (["1.2.10", "1.3.11", "2.1.12"], False),
        (["13.0.10", "14.2.11", "15.1.12"], False),
        (["2009-10", "2010-11", "2011-12"], False),
        (["2011-10", "2011-11", "2011-12"], True),
        (["1.2.10", "31.3.11"], True),
        (["01.02.10", "01.03.11"], True),
    ],
)
def test_versions_and_seasons_are_no_dates(loaded, texts, are_dates):
    assert loaded(beside(texts * 10)).findings.kinds["x"] == ("date" if are_dates else "category")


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


def test_a_code_for_missing_flattens_no_column_and_a_time_stamp_keeps_its_digits(monkeypatch):
    monkeypatch.setattr(encoding, "_PIECES_IN_ALL", 2)  # one each, as in a very wide table
    frame = pd.DataFrame({"a": np.r_[np.arange(49) / 7, -999_999], "b": 1.7e9 + np.arange(50) / 2})
    found = encoded(frame.assign(y=np.arange(50) % 2), np.s_[:], None)[2]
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


def test_one_bin_only_standardizes_even_where_values_lie_far_apart():
    x = np.resize([-5, -2.4, -2.3, -2.2, 0], 40)
    dataset = load(Data(pd.DataFrame({"x": x, "y": np.sqrt(np.arange(40))}), target="y"))
    rows = np.arange(40)
    encode = encoding.encoding_of(encoding.fitted(dataset, rows, bins=1), dataset.columns)
    mean, deviation = encoding.moments(dataset, rows, encode)
    stored = np.asarray(dataset.inputs)
    found = (encode(stored) - mean) / deviation
    np.testing.assert_allclose(found, (stored - x.mean()) / x.std(), atol=1e-5)
