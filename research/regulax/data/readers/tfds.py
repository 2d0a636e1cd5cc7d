"""An image classification set of TensorFlow Datasets.

`tfds.builder` and `tfds.load` ask a cloud host about names that they do not know, so neither is
used. Images are taken still encoded, and decoded as files are: the route then changes no pixel.
"""

import functools
import importlib.util
import io
import os
import re
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from regulax.cache import cache_folder
from regulax.data.entries import make_room
from regulax.data.examples import TEST, TRAIN, VALIDATION, Examples, ImageFile
from regulax.errors import InputError
from regulax.wording import listed

_SPLITS = {TRAIN: ("train",), VALIDATION: ("validation", "valid", "val", "dev"), TEST: ("test",)}
_NAME = re.compile(r"(?P<set>[a-zA-Z]\w*)(/[\w.+-]+)?(:[\d*]+\.[\d*]+\.[\d*]+)?", re.ASCII)


def prepared_folder(name: str) -> Path:
    """Where TFDS keeps `name`. A set of its catalogue is downloaded and prepared if need be."""
    if not (match := _NAME.fullmatch(name)):
        raise InputError(
            f"Expected tfds:NAME, tfds:NAME/CONFIG or tfds:NAME:1.0.0, not tfds:{name}."
        )
    tfds = _library()
    try:
        return Path(tfds.core.read_only_builder.builder_from_files(name).data_dir)
    except tfds.core.DatasetNotFoundError:
        pass
    try:
        builder_class = tfds.core.registered.imported_builder_cls(match["set"])
    except tfds.core.DatasetNotFoundError:
        raise InputError(
            f"tfds:{name} is neither in the catalogue of TensorFlow Datasets nor prepared under "
            f"{tfds.core.constants.DATA_DIR} ($TFDS_DATA_DIR). If it has configs, name one."
        ) from None
    except ImportError as error:
        _require("tensorflow", "tensorflow", f"Preparing tfds:{name}")
        raise InputError(f"Cannot prepare tfds:{name}: {error}") from error
    _require("tensorflow", "tensorflow", f"Preparing tfds:{name}")
    try:
        builder = builder_class(**tfds.core.naming.parse_builder_name_kwargs(name)[1])
        _keys(builder.info)  # before a download that would be of no use
        config = tfds.download.DownloadConfig(try_download_gcs=False)
        form = "array_record" if _has_array_record() else "tfrecord"
        builder.download_and_prepare(download_config=config, file_format=form)
    except InputError:
        raise
    except Exception as error:  # each data set's own code runs here
        raise InputError(f"Cannot prepare tfds:{name}: {error}") from error
    return Path(builder.data_dir)


def read(folder: Path, groups: str | None) -> Examples:
    builder = _library().builder_from_directory(folder)
    info = builder.info
    image_key, label_key = _keys(info)
    if groups is not None and groups not in set(info.features.keys()) - {image_key}:
        raise InputError(f"groups={groups!r} is none of the features {listed(info.features)}.")
    splits = {}
    for origin, names in _SPLITS.items():
        if found := [name for name in names if name in info.splits]:
            splits[found[0]] = origin
    if TRAIN not in splits.values():
        raise InputError(f"tfds:{info.name} has no train split, only {listed(info.splits)}.")
    classes = info.features[label_key].names
    if len(set(classes)) < len(classes):  # ImageNet has two cranes, which must not be merged
        classes = [f"{name} ({number})" for number, name in enumerate(classes)]

    encoded = sum(info.splits[split].num_bytes for split in splits)
    make_room(encoded, f"A copy of tfds:{info.name}, to decode it from,")
    spool = _Spool()
    inputs, labels, origins, places, group_names = [], [], [], [], []
    skipped = {name: "no usual split name" for name in info.splits if name not in splits}
    for split, origin in splits.items():
        for row, record in enumerate(_records(builder, split, image_key)):
            if record[label_key] < 0:
                skipped[f"{split}[{row}]"] = "no label"
                continue
            inputs.append(spool.add(record[image_key]))
            labels.append(int(record[label_key]))
            origins.append(origin)
            places.append(f"{split}[{row}]")
            if groups is not None:
                group_names.append(repr(np.asarray(record[groups]).tolist()))
    return Examples(
        inputs=inputs,
        labels=np.array(labels, np.int32),
        classes=tuple(classes),
        origins=np.array(origins, np.int8),
        places=places,
        groups=None if groups is None else group_names,
        skipped=skipped,
    )


def _library() -> Any:
    _require("tensorflow_datasets", "tfds", "Reading from TensorFlow Datasets")
    os.environ.setdefault("NO_GCE_CHECK", "true")  # or a credential check asks a metadata server
    import tensorflow_datasets

    return tensorflow_datasets


def _has_array_record() -> bool:
    """TFDS brings it only on Linux."""
    return importlib.util.find_spec("array_record") is not None


def _require(module: str, extra: str, purpose: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise InputError(
            f"{purpose} needs {module}. In the regulax checkout, run: pip install '.[{extra}]'"
        )


def _keys(info: Any) -> tuple[str, str]:
    """The features that hold the image and its class."""
    features = _library().features
    members = dict(info.features.items()) if hasattr(info.features, "items") else {}
    keys = []
    for kind, usual in ((features.Image, "image"), (features.ClassLabel, "label")):
        found = [key for key, feature in members.items() if isinstance(feature, kind)]
        found = [key for key in found if key in (info.supervised_keys or ())] or found
        if usual not in found and len(found) != 1:
            raise InputError(
                f"tfds:{info.name} is not an image classification set: it has no single {usual} "
                f"among its features {listed(members)}."
            )
        keys.append(usual if usual in found else found[0])
    return keys[0], keys[1]


def _records(builder: Any, split: str, image_key: str) -> Iterator[dict[str, Any]]:
    tfds = _library()
    decoders = {image_key: tfds.decode.SkipDecoding()}
    try:
        if builder.info.file_format in (None, tfds.core.FileFormat.TFRECORD):
            _require("tensorflow", "tensorflow", f"Reading the TFRecord files of {builder.name}")
            yield from tfds.as_numpy(builder.as_dataset(split=split, decoders=decoders))
        elif builder.info.file_format.value == "array_record" and not _has_array_record():
            raise InputError(
                f"{builder.data_dir} is stored as array_record, which TFDS reads only on Linux. "
                "Move that folder away, and regulax prepares it as TFRecord."
            )
        else:
            yield from builder.as_data_source(split=split, decoders=decoders)
    except InputError:
        raise
    except Exception as error:  # each file format has errors of its own
        raise InputError(f"Cannot read the {split} split in {builder.data_dir}: {error}") from error


class _Spool:
    """Keeps encoded images on disk until they are decoded, so their size costs no memory."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(dir=cache_folder("data"))  # noqa: SIM115
        self.lock = threading.Lock()
        weakref.finalize(self, self.file.close)

    def add(self, content: bytes) -> ImageFile:
        start = self.file.tell()
        return functools.partial(self._open, start, self.file.write(content))

    def _open(self, start: int, size: int) -> BinaryIO:
        with self.lock:
            self.file.seek(start)
            return io.BytesIO(self.file.read(size))
