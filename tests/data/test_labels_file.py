"""Images whose labels are in a table."""

import numpy as np
import pandas as pd
import pytest

from regulax.data import Data, load
from regulax.errors import InputError


def labelled(dataset):
    places = dataset.places_of(np.arange(len(dataset.labels)))
    labels = [dataset.classes[n] if dataset.classes else float(n) for n in dataset.labels]
    return dict(zip(places, labels, strict=True))


def write(path, header, line, numbers=range(6)):
    lines = (line.format(n, ("cat", "dog")[n % 2]) for n in numbers)
    path.write_text("\n".join([header, *lines]))
    return path


PETS = {f"images/{n}.png": ("cat", "dog")[n % 2] for n in range(6)}


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("file,label", "{0}.png,{1}"),
        ("id;kind", "{0};{1}"),
        ("label,path", "{1},images/{0}.png"),
        ("", "{0}.png,{1}"),
        ("file,label,size", "C:\\old\\images\\{0}.PNG,{1},7"),
    ],
)
@pytest.mark.parametrize("named", ["", "labels.csv"])
def test_names_are_matched_however_they_are_written(folder, header, line, named):
    root = folder("images", each=6)
    write(root / "labels.csv", header, line)
    assert labelled(load(Data(root / named))) == PETS


def test_it_is_the_same_data_as_class_folders(folder, tmp_path):
    root = folder("cat", "dog")
    in_folders = load(Data(root)).fingerprint
    lines = [f"{path.parent.name}/{path.name},{path.parent.name}" for path in root.glob("*/*")]
    (root / "labels.csv").write_text("\n".join(["file,label", *lines]))
    assert (
        load(Data(root)).fingerprint == load(Data(root, target="label")).fingerprint == in_folders
    )


def test_missing_and_unlisted_files_are_counted_and_named(folder):
    root = folder("images", each=6)
    write(root / "labels.csv", "file,label", "{0}.png,{1}", [0, 1, 2, 3, 3, 8, 9])
    dataset = load(Data(root))
    assert len(dataset.labels) == 4
    assert dataset.notes == (
        "Column 'file' of labels.csv names the images.",
        "2 listed images are missing, and cannot be used: 8.png, 9.png.",
        "2 paths were skipped (without a label in labels.csv): images/4.png, images/5.png.",
    )


def test_numbers_make_a_regression_and_a_column_gives_groups(folder):
    root = folder("", each=6)
    write(root / "ages.csv", "file,age,owner", "{0},{0}.5,{1}")
    dataset = load(Data(root, groups="owner"))
    assert labelled(dataset) == {f"{n}.png": n + 0.5 for n in range(6)}
    assert len(set(dataset.groups)) == 2


def test_a_competition_s_test_images_and_sample_are_not_taken_for_labelled(folder):
    root = folder("train", "test", each=6)
    (root / "train/5.png").unlink()
    write(root / "train.csv", "id,label", "{0},{1}")
    write(root / "test.csv", "id", "{0}")
    write(root / "sample_submission.csv", "id,label", "{0},cat")
    assert sorted(labelled(load(Data(root)))) == [f"train/{n}.png" for n in range(5)]


@pytest.mark.parametrize("way", ["files", "option", "column"])
def test_splits(folder, way):
    root, options = folder("images", each=6), {}
    if way == "column":
        text = "".join(
            f"{p},{c},{'train' if p < 'images/4' else 'Test'}\n" for p, c in PETS.items()
        )
        (root / "labels.csv").write_text("file,kind,part\n" + text)
    else:
        write(root / ("train.csv" if way == "files" else "a.csv"), "file,y", "{0},{1}", range(4))
        test = write(
            root / ("test.csv" if way == "files" else "b.csv"), "file,y", "{0},{1}", [4, 5]
        )
        options = {"test": test} if way == "option" else {}
    counts = {"train": {"cat": 2, "dog": 2}, "test": {"cat": 1, "dog": 1}}
    assert load(Data(root, **options)).counts == counts


def test_labels_go_before_folders_that_only_divide_the_files(folder):
    root = folder("part1", "part2", each=4)
    lines = [f"part{part}/{n}.png,{'ab'[n % 2]}\n" for part in (1, 2) for n in range(4)]
    (root / "metadata.csv").write_text("file,photographer\n" + "".join(lines))
    assert load(Data(root)).classes == ("part1", "part2")
    (root / "metadata.csv").rename(root / "labels.csv")
    assert load(Data(root)).classes == ("a", "b")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("file,label\n0,a\n1,b\n0,b\n", {}, "images/0.png is listed with two labels"),
        ("file,kind,age\n0,a,1\n1,b,2\n2,b,2\n", {}, "--target.*kind"),
        ("file,label\nx,a\ny,b\n", {"target": "label"}, "No column of labels.csv names the images"),
    ],
)
def test_a_doubtful_file_is_refused(folder, text, options, message):
    root = folder("images")
    (root / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load(Data(root, **options))


def shuffled(root, form):
    """With the row numbers that pandas writes, which fit the images' names too."""
    numbers = [3, 0, 5, 2, 1, 4]
    frame = {"id": map(form.format, numbers), "kind": [("cat", "dog")[n % 2] for n in numbers]}
    pd.DataFrame(frame).to_csv(root / "labels.csv")


@pytest.mark.parametrize("deleted", [[], ["images/5.png"]])
def test_file_names_go_before_row_numbers(folder, deleted):
    root = folder("images", each=6)
    shuffled(root, "{}.png")
    for name in deleted:
        (root / name).unlink()
    dataset = load(Data(root, target="kind"))
    assert labelled(dataset) == {name: PETS[name] for name in PETS if name not in deleted}
    assert dataset.notes[0] == "Column 'id' of labels.csv names the images."


def test_two_columns_of_numbers_that_fit_and_disagree_are_refused(folder):
    root = folder("images", each=6)
    shuffled(root, "{}")
    with pytest.raises(InputError, match=r"'id' and 'Unnamed: 0' .* disagree.*--drop"):
        load(Data(root))
    assert labelled(load(Data(root, drop=["Unnamed: 0"]))) == PETS


@pytest.mark.parametrize("named", ["", "labels.csv"])
def test_names_with_another_suffix_are_refused(folder, named):
    root = folder("images", each=6)
    shuffled(root, "{}.jpg")
    with pytest.raises(InputError, match=r"lists 3\.jpg, and the image is images/3\.png"):
        load(Data(root / named))


@pytest.mark.parametrize("before", ["", "./", "/old/photos/", "C:\\old\\"])
@pytest.mark.parametrize("deleted", [["day1/2.png"], [f"day1/{n}.png" for n in range(3)]])
def test_a_missing_image_is_not_its_namesake_in_another_folder(folder, before, deleted):
    root = folder("day1", "day2", each=3)
    labels = {f"day{day}/{n}.png": day + n / 4 for day in (1, 2) for n in range(3)}
    lines = [f"{before}{name},{label}\n" for name, label in labels.items()]
    (root / "labels.csv").write_text("file,y\n" + "".join(lines))
    for name in deleted:
        (root / name).unlink()
        del labels[name]
    dataset = load(Data(root, target="y"))
    assert labelled(dataset) == labels
    assert dataset.notes[1].startswith(f"{len(deleted)} listed image")


def test_a_table_with_photos_is_a_table_once_they_are_dropped(folder):
    path = write(folder("", each=6) / "houses.csv", "rooms,area,photo,y", "{0},{0}.5,{0}.png,{1}")
    assert "2 columns are not used: rooms, area" in load(Data(path, target="y")).notes[1]
    dataset = load(Data(path, target="y", drop=["photo"]))
    assert [column.name for column in dataset.columns] == ["area", "rooms"]
