"""Folders of tiny random weights, named and laid out as the published ones are."""

import json

import numpy as np
from safetensors.numpy import save_file

WIDTH, PATCH, GRID, DEPTH = 8, 4, 3, 2


def weights(folder, kind="dinov2", seed=0, more=(), **config):
    rng, shapes = np.random.default_rng(seed), dict(more)

    def layer(name, *shape):
        shapes[f"{name}.weight"] = shape
        if kind != "resnet" or len(shape) == 1:
            shapes[f"{name}.bias"] = shape[:1]
        if kind == "resnet" and len(shape) == 1:
            shapes.update({f"{name}.running_{own}": shape for own in ("mean", "var")})

    if kind == "resnet":
        config |= {"architecture": "resnet18"}
        config["pretrained_cfg"] = {"mean": [0.4] * 3, "std": [0.2] * 3}
        convolutions = {"conv1": (4, 3, 7), "layer2.0.downsample.0": (WIDTH, 4, 1)}
        convolutions |= {"layer1.0.conv1": (4, 4, 3), "layer1.0.conv2": (4, 4, 3)}
        convolutions |= {"layer2.0.conv1": (WIDTH, 4, 3), "layer2.0.conv2": (WIDTH, WIDTH, 3)}
        for name, (outputs, inputs, size) in convolutions.items():
            layer(name, outputs, inputs, size, size)
            layer(name.replace("conv", "bn").replace("sample.0", "sample.1"), outputs)
    else:
        config = {"model_type": kind, "num_attention_heads": 2, "layer_norm_eps": 1e-6} | config
        shapes["embeddings.cls_token"] = 1, 1, WIDTH
        shapes["embeddings.position_embeddings"] = 1, 1 + GRID**2, WIDTH
        layer("embeddings.patch_embeddings.projection", WIDTH, 3, PATCH, PATCH)
        layer("layernorm", WIDTH)
        for block in (f"encoder.layer.{number}" for number in range(DEPTH)):
            for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
                layer(f"{block}.attention.{name}", WIDTH, WIDTH)
            layer(f"{block}.mlp.fc1", 2 * WIDTH, WIDTH)
            layer(f"{block}.mlp.fc2", WIDTH, 2 * WIDTH)
            for number in (1, 2):
                layer(f"{block}.norm{number}", WIDTH)
                shapes[f"{block}.layer_scale{number}.lambda1"] = (WIDTH,)
    tensors = {
        name: rng.uniform(0.5, 1, shape) if len(shape) == 1 else rng.normal(0, 0.2, shape)
        for name, shape in shapes.items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    save_file(
        {name: np.float32(own) for name, own in tensors.items()}, folder / "model.safetensors"
    )
    (folder / "config.json").write_text(json.dumps(config))
    moments = {"image_mean": [0.4] * 3, "image_std": [0.2] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(moments))
    return folder


def photos(count=48, side=8, seed=0):
    """Noise, which is brighter on the left in class 0 and on the right in class 1."""
    labels = np.arange(count) % 2
    images = np.random.default_rng(seed).integers(0, 100, (count, side, side, 3), np.uint8)
    images[labels == 0, :, : side // 2] += 120
    images[labels == 1, :, side // 2 :] += 120
    return images, labels
