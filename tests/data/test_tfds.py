"""A real TFDS data set, prepared from local files and read with the network closed."""

import importlib.util
import socket

import numpy as np
import pytest

from regulax.data import Data, load
from regulax.data.readers import tfds as reader
from regulax.errors import InputError

tfds = pytest.importorskip("tensorflow_datasets")
HAS_TENSORFLOW = importlib.util.find_spec("tensorflow") is not None


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("no network in tests")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))
    yield
    assert not attempts


class Pets(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    root = None

    def _info(self):
        features = {
            "picture": tfds.features.Image(),
            "kind": tfds.features.ClassLabel(names=["cat", "dog"]),
            "owner": tfds.features.Text(),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        return {split.name: self._generate_examples(split) for split in self.root.iterdir()}

    def _generate_examples(self, split):
        for number, file in enumerate(sorted(split.rglob("*.*"))):
            kind = -1 if file.parent == split else file.parent.name
            yield number, {"picture": file, "kind": kind, "owner": f"{split.name} {file.stem}"}


@pytest.fixture
def pets(folder, save, pictures, monkeypatch):
    root = folder("train/cat", "train/dog", "test/cat", "validation/dog", shape=(8, 9, 3))
    save(root / "train/cat/photo.jpg", pictures(1, (20, 30, 3))[0])
    save(root / "test/unlabelled.png", pictures(1, (8, 9, 3))[0])
    monkeypatch.setattr(Pets, "root", root)
    return root


def assert_same_as_the_folder(pets):
    dataset, reference = (load(Data(source), max_side=64) for source in ("tfds:pets", pets))
    assert (dataset.fingerprint, dataset.classes) == (reference.fingerprint, reference.classes)
    assert list(dataset.findings.skipped.values()) == ["no label"]


def test_array_record_is_refused_where_its_package_is_missing(pets, monkeypatch):
    pytest.importorskip("array_record")
    Pets(file_format="array_record").download_and_prepare()
    monkeypatch.setattr(reader, "_has_array_record", lambda: False)
    with pytest.raises(InputError, match="only on Linux"):
        load(Data("tfds:pets", image_size=4))


def test_array_record(pets):
    pytest.importorskip("array_record")
    Pets(file_format="array_record").download_and_prepare()
    assert_same_as_the_folder(pets)
    grouped = load(Data("tfds:pets:1.0.0", image_size=4, groups="owner"))
    assert len(np.unique(grouped.groups)) == 16
    with pytest.raises(InputError, match="none of the features"):
        load(Data("tfds:pets", image_size=4, groups="vet"))


@pytest.mark.skipif(not HAS_TENSORFLOW, reason="needs TensorFlow")
def test_tfrecord(pets):
    Pets(file_format="tfrecord").download_and_prepare()
    assert_same_as_the_folder(pets)


@pytest.mark.skipif(not HAS_TENSORFLOW, reason="needs TensorFlow")
@pytest.mark.parametrize("is_linux", [True, False])
def test_a_known_set_is_prepared_on_first_use(is_linux, pets, monkeypatch):
    if not is_linux:
        monkeypatch.setattr(reader, "_has_array_record", lambda: False)
    assert_same_as_the_folder(pets)


@pytest.mark.skipif(HAS_TENSORFLOW, reason="would download MNIST")
def test_a_missing_standard_set_falls_back_and_gives_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"no folder mnist .* pip install '\.\[tensorflow\]'"):
        load(Data("mnist"))


@pytest.mark.parametrize(
    ("name", "message"), [("no_such_set", "neither in the catalogue"), ("hub:pets", "Expected")]
)
def test_an_unknown_name(name, message):
    with pytest.raises(InputError, match=message):
        load(Data(f"tfds:{name}"))
