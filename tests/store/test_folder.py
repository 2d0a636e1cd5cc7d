import json
import shutil

import pytest
import tiny

import regulax as rx
from regulax.store.folder import Folder

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.mark.parametrize("name", ["table.csv", "manifest.json", "recipe.py", "records/mine.txt"])
def test_a_users_file_in_the_way_is_refused(name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(rx.InputError, match="regulax did not write"):
        tiny.run(tiny.study(), tmp_path)
    assert (tmp_path / name).read_text() == "mine" and len(list(tmp_path.iterdir())) == 1


def test_other_files_and_edits_survive(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    tiny.run(tiny.study(), tmp_path)
    (tmp_path / "table.tex").write_text("edited")
    shutil.rmtree(tmp_path / ".regulax")
    tiny.run(tiny.study(seeds=3), tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert [path.read_text() for path in tmp_path.glob("*.yours-*")] == ["edited"]
    assert "toprule" in (tmp_path / "table.tex").read_text()


def test_a_copy_without_the_private_folder_goes_on(tmp_path):
    tiny.run(tiny.study(), tmp_path)
    shutil.rmtree(tmp_path / ".regulax")
    before = tiny.stamps(tmp_path)
    tiny.run(tiny.study(seeds=3), tmp_path)
    assert before.items() < tiny.stamps(tmp_path).items() and not list(tmp_path.glob("*.yours-*"))


def test_a_newer_format_is_refused_and_kept(tmp_path):
    tiny.run(tiny.study(), tmp_path)
    record = next(tmp_path.glob("records/*.json"))
    record.write_text(json.dumps({"format": 999}))
    with pytest.raises(rx.InputError, match="newer regulax"):
        tiny.run(tiny.study(), tmp_path)
    assert json.loads(record.read_text()) == {"format": 999}


def test_a_record_is_parsed_once_and_again_when_its_bytes_change(tmp_path):
    tiny.run(tiny.study(), tmp_path)
    folder = Folder(tmp_path)
    record = next(folder.records())
    assert folder.read_record(record.id) is record
    Folder(tmp_path).write_record(record.but(seed=7))
    assert folder.read_record(record.id).seed == 7
    folder.record_file(record.id).unlink()
    assert folder.read_record(record.id) is None
