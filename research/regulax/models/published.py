"""Published weights: finding their files, and renaming their tensors to those of our layers."""

import functools
import hashlib
import json
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from regulax.errors import InputError

SHORT_NAMES = {"dinov2-small": "facebook/dinov2-small"}
# These are compared with PyTorch's, and may be named without the prefix.
CHECKED = ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "microsoft/resnet-50"]
CHECKED += ["google/vit-base-patch16-224", "facebook/dinov2-small"]
_WEIGHTS, _CONFIG, _PROCESSOR = "model.safetensors", "config.json", "preprocessor_config.json"
# What a config may say, where our layers compute just one variant.
_VARIANTS: dict[str, dict[str, Any]] = {
    "resnet": {"hidden_act": "relu", "downsample_in_first_stage": False},
    "vit": {"hidden_act": "gelu"},
    "dinov2": {"hidden_act": "gelu", "use_swiglu_ffn": False},
}
_VARIANTS["resnet"]["downsample_in_bottleneck"] = False
_UNUSED = r"(classifier|fc|pooler)\..*|.*(num_batches_tracked|mask_token)"
# Applied in turn. Blocks come out as stage.number, or as their number from 0.
_RENAMINGS = {
    r"^(resnet|vit|dinov2)\.": "",
    r"^embedder\.embedder\.convolution|^conv1": "stem",
    r"^embedder\.embedder\.normalization|^bn1": "stem_norm",
    r"^encoder\.stages\.(\d+)\.layers|^layer(\d+)": r"\1\2",
    r"layer\.(\d)\.convolution": lambda match: f"conv{int(match[1]) + 1}",
    r"layer\.(\d)\.normalization": lambda match: f"bn{int(match[1]) + 1}",
    r"bn(\d)": r"conv\1_norm",
    r"shortcut\.convolution|downsample\.0": "shortcut",
    r"shortcut\.normalization|downsample\.1": "shortcut_norm",
    r"^embeddings\.patch_embeddings\.projection": "patches",
    r"^embeddings\.cls_token": "token",
    r"^embeddings\.position_embeddings": "positions",
    r"^encoder\.layer\.": "",
    r"^layernorm": "last_norm",
    r"attention\.attention\.": "",
    r"attention\.output\.dense": "projection",
    r"intermediate\.dense|mlp\.fc1": "dense1",
    r"output\.dense|mlp\.fc2": "dense2",
    r"layernorm_before|\.norm1": ".attention_norm",
    r"layernorm_after|\.norm2": ".mlp_norm",
    r"layer_scale1\.lambda1": "attention_gain",
    r"layer_scale2\.lambda1": "mlp_gain",
}


class Published(NamedTuple):
    architecture: dict[str, Any]  # plain data, with the digest of the files
    variables: dict[tuple[str, ...], np.ndarray]  # by collection and path


def is_source(name: str) -> bool:
    """Whether a command's `--model` names published weights."""
    return name in SHORT_NAMES or name.startswith("hf:") or "/" in name or Path(name).is_dir()


def refuse_namesake(name: str) -> None:
    if Path(name, _WEIGHTS).is_file():
        raise InputError(
            f"{name} names both a built-in model and a folder of weights here. Write ./{name} for "
            "the folder, or rename it."
        )


def pinned(source: str) -> str:
    """In a spelling that means the same from any working folder."""
    path = Path(source).expanduser()
    if source in SHORT_NAMES:
        refuse_namesake(source)
        return f"hf:{SHORT_NAMES[source]}"
    if source in CHECKED and not path.is_dir():
        return f"hf:{source}"
    # Only the prefix asks for a download, so that a mistyped folder is sent nowhere.
    if re.fullmatch(r"hf:\w[\w.-]*/\w[\w.-]*", source):
        return source
    if not path.is_dir():
        raise InputError(
            f"{source!r} is no folder. Pretrained weights are a folder with {_CONFIG} and "
            f"{_WEIGHTS}, a name such as hf:microsoft/resnet-50, or {', '.join(SHORT_NAMES)}."
        )
    return str(path.resolve())


def read(source: str) -> Published:
    try:
        config = json.loads(_file(source, _CONFIG).read_bytes())
        is_timm = re.fullmatch(r"resnet(18|34|50|101|152)", config.get("architecture", ""))
        kind = "resnet" if is_timm else config.get("model_type") or config.get("architecture")
        if kind not in _VARIANTS:
            raise InputError(
                f"{source} is a {kind!r}. regulax loads ResNets (timm's resnet18 to resnet152, or "
                "those of transformers), ViT and DINOv2."
            )
        for key, wanted in _VARIANTS[kind].items():
            if config.get(key, wanted) != wanted:
                raise InputError(f"{source} has {key}={config[key]!r}; only {wanted!r} is built.")
        if is_timm:
            moments = [config["pretrained_cfg"][name] for name in ("mean", "std")]
        else:
            processor = json.loads(_file(source, _PROCESSOR).read_bytes())
            normalizes = processor.get("do_normalize", True)
            moments = [processor["image_mean"], processor["image_std"]] if normalizes else [0, 1]
        mean, deviation = (np.broadcast_to(np.float64(own), 3).tolist() for own in moments)
        given = {"kind": kind, "mean": mean, "deviation": deviation}
        if kind != "resnet":
            given |= {"heads": config["num_attention_heads"], "epsilon": config["layer_norm_eps"]}
        file = _file(source, _WEIGHTS)
        return _converted(file, (file.stat().st_mtime_ns, file.stat().st_size), json.dumps(given))
    except InputError:
        raise
    except (OSError, ValueError, LookupError, safetensors.SafetensorError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"The model {source} cannot be read: {cause}") from error


def _file(source: str, name: str) -> Path:
    if not source.startswith("hf:"):
        return Path(source, name)
    import huggingface_hub as hub  # slow to import

    repository = source.removeprefix("hf:")
    if isinstance(cached := hub.try_to_load_from_cache(repository, name), str):
        return Path(cached)
    try:
        if name == _WEIGHTS:
            size = hub.get_hf_file_metadata(hub.hf_hub_url(repository, name)).size or 0
            place = f"from Hugging Face into {hub.constants.HF_HUB_CACHE}"
            print(f"Downloading {repository} ({size / 1e6:.0f} MB) {place}.", file=sys.stderr)
        return Path(hub.hf_hub_download(repository, name))
    except Exception as error:  # its HTTP client has errors of its own
        raise InputError(
            f"{name} of {repository} could not be fetched from Hugging Face ({type(error).__name__}"
            "). Check the name and the connection, or name a folder that holds the model's files. "
            "`--model cnn` trains from scratch, and needs no download."
        ) from error


@functools.lru_cache(2)
def _converted(file: Path, stamp: object, given: str) -> Published:
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, lambda: hashlib.sha256(given.encode())).hexdigest()
    tensors = {}
    for name, tensor in safetensors.numpy.load_file(file).items():
        for pattern, replacement in _RENAMINGS.items():
            name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
        if not re.fullmatch(_UNUSED, name):
            tensors[tuple(filter(None, name.split(".")))] = tensor.astype(np.float32, copy=False)

    def place(path: tuple[str, ...]) -> tuple[int, ...]:
        return tuple(int(part) for part in path if part.isdigit())

    blocks = sorted({*map(place, tensors)} - {()})
    variables = {}
    for path, tensor in tensors.items():
        if place(path):
            path = f"block{blocks.index(place(path)) + 1}", *path[len(place(path)) :]
        *layer, leaf = path
        if leaf.startswith("running_"):
            variables["batch_stats", *layer, leaf.removeprefix("running_")] = tensor
        elif leaf != "weight":
            variables["params", *path] = tensor.ravel()
        elif tensor.ndim == 1:
            variables["params", *layer, "scale"] = tensor
        else:  # PyTorch has the outputs first, and the inputs second
            variables["params", *layer, "kernel"] = np.moveaxis(tensor, (1, 0), (-2, -1))
    for _, *block, _, leaf in [path for path in variables if path[-2] == "query"]:
        parts = [variables.pop(("params", *block, n, leaf)) for n in ("query", "key", "value")]
        variables["params", *block, "attention", leaf] = np.concatenate(parts, -1)

    def shape(*layer: str) -> tuple[int, ...]:
        return variables["params", *layer, "kernel"].shape

    found: dict[str, Any] = {
        n: tuple(v) if type(v) is list else v for n, v in json.loads(given).items()
    }
    found |= {"digest": digest[:20], "depth": len(blocks)}
    if found["kind"] == "resnet":
        last = "conv3" if ("params", "block1", "conv3", "kernel") in variables else "conv2"
        widths = tuple(shape(f"block{number + 1}", last)[-1] for number in range(len(blocks)))
        strides = tuple(2 if not block[1] and block != blocks[0] else 1 for block in blocks)
        found |= {"width": shape("stem")[-1], "widths": widths, "strides": strides}
        found["bottleneck"] = last == "conv3"
    else:
        found |= {"patch": shape("patches")[0], "width": shape("patches")[-1]}
        found["hidden"] = shape("block1", "dense1")[-1]
        found["grid"] = round((variables["params", "positions"].size / found["width"] - 1) ** 0.5)
    return Published(found, {path: np.ascontiguousarray(own) for path, own in variables.items()})
