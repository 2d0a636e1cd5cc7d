"""The workloads in eager PyTorch: data on the device, fused Adam, channels last."""

import math
import os

import torch
from torch import nn
from torch.nn import functional
from workloads import WORKLOADS, serve

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if threads := os.environ.get("OMP_NUM_THREADS"):
    torch.set_num_threads(int(threads))


def scene():
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 2), nn.MaxPool2d(2), nn.ReLU(), nn.Dropout(0.25)),
        *(nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(32, 64, 2), nn.ReLU(), nn.Dropout(0.25)),
        *(nn.Conv2d(64, 32, 3, padding=1), nn.ReLU(), nn.Dropout(0.25)),
        *(nn.Conv2d(32, 32, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(), nn.Dropout(0.15)),
        *(nn.Flatten(), nn.Linear(1152, 32), nn.ReLU(), nn.Dropout(0.25)),
        *(nn.Linear(32, 32), nn.Tanh(), nn.Dropout(0.25), nn.Linear(32, 15)),
    )


def mlp():
    return nn.Sequential(
        *(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Dropout(0.5)),
        *(nn.Linear(256, 256), nn.ReLU(), nn.Dropout(0.5), nn.Linear(256, 10)),
    )


def fruit():
    return nn.Sequential(
        *(nn.ZeroPad2d((1, 2, 1, 2)), nn.Conv2d(3, 32, 4), nn.BatchNorm2d(32, 1e-3, 0.01)),
        *(nn.ReLU(), nn.Conv2d(32, 16, 3), nn.BatchNorm2d(16, 1e-3, 0.01), nn.MaxPool2d(2)),
        *(nn.ReLU(), nn.Flatten(), nn.Linear(1296, 50), nn.ReLU(), nn.Linear(50, 23)),
    )


def augmented(name, x):
    if name != "mlp":
        x = torch.where(torch.rand(len(x), 1, 1, 1, device=DEVICE) < 0.5, x.flip(3), x)
    if name == "fruit":
        turn, right, down, wide, tall = torch.rand(5, len(x), device=DEVICE) * 2 - 1
        cos, sin = (turn * math.radians(50)).cos(), (turn * math.radians(50)).sin()
        wide, tall = 1 + 0.2 * wide, 1 + 0.2 * tall
        entries = [cos * wide, -sin * tall, 0.2 * right, sin * wide, cos * tall, 0.2 * down]
        grid = functional.affine_grid(torch.stack(entries, 1).view(-1, 2, 3), x.shape, False)
        x = functional.grid_sample(x, grid, padding_mode="border", align_corners=False)
    return x.contiguous(memory_format=torch.channels_last)


@torch.inference_mode()
def score(model, x, y):
    model.eval()
    size = 4096 if DEVICE == "cuda" else 128
    logits = torch.cat([model(chunk) for chunk in x.split(size)])
    return functional.cross_entropy(logits, y).item(), (logits.argmax(1) == y).float().mean().item()


def train(name, parts, epochs, seed):
    torch.manual_seed(seed)
    pixels = parts["train"][0].reshape(-1, parts["train"][0].shape[-1])
    mean, deviation = (f(0, dtype="float64").astype("float32") for f in (pixels.mean, pixels.std))
    data = {
        part: (
            torch.from_numpy((x - mean) / deviation).permute(0, 3, 1, 2).to(DEVICE),
            torch.from_numpy(y).long().to(DEVICE),
        )
        for part, (x, y) in parts.items()
    }
    model = {"scene": scene, "mlp": mlp, "fruit": fruit}[name]()
    layers = [layer for layer in model if isinstance(layer, nn.Conv2d | nn.Linear)]
    for layer in layers:
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
    if name == "scene":
        nn.init.kaiming_normal_(layers[0].weight)
    model.to(DEVICE, memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, eps=1e-7, fused=True)
    x, y = data["train"]
    for _ in range(epochs):
        model.train()
        for rows in torch.randperm(len(x), device=DEVICE).split(WORKLOADS[name].batch):
            optimizer.zero_grad()
            functional.cross_entropy(model(augmented(name, x[rows])), y[rows]).backward()
            optimizer.step()
        score(model, *data["validation"])
    return {part: score(model, *examples)[1] for part, examples in data.items()}["test"]


# Adam's moments decay into denormal numbers, which are slow; XLA and TensorFlow flush them too.
torch.set_flush_denormal(True)
serve(train)
