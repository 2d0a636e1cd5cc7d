"""The workloads in PyTorch: data on the device, fused Adam, channels last.

With GRAPHS=1, a step is captured as a CUDA graph.
"""

import math
import os

import nets_torch
import torch
from torch import nn
from torch.nn import functional
from workloads import WORKLOADS, serve

DEVICE = os.environ.get("DEVICE", "cpu")
GRAPHS = bool(os.environ.get("GRAPHS"))
if threads := os.environ.get("OMP_NUM_THREADS"):
    torch.set_num_threads(int(threads))


def augmented(name, x):
    if name in ("scene", "fruit"):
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


def captured(step, batch):
    """Capturing takes a few steps first. An epoch's last batch is filled up from the one before."""
    given, stream, graph = torch.arange(batch).cuda(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step(given)
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        step(given)

    def replay(rows):
        given[: len(rows)] = rows
        graph.replay()

    return replay


def train(name, parts, epochs, seed):
    torch.manual_seed(seed)
    data = {part: (x.permute(0, 3, 1, 2), y) for part, (x, y) in parts.items()}
    model = getattr(nets_torch, name)()
    layers = [layer for layer in model if isinstance(layer, nn.Conv2d | nn.Linear)]
    for layer in layers:
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
    if name == "scene":
        nn.init.kaiming_normal_(layers[0].weight)
    model.to(DEVICE, memory_format=torch.channels_last)
    options = {"eps": 1e-7, "fused": True, "capturable": GRAPHS}
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, **options)
    (x, y), batch = data["train"], WORKLOADS[name].batch

    def step(rows):
        optimizer.zero_grad()
        functional.cross_entropy(model(augmented(name, x[rows])), y[rows]).backward()
        optimizer.step()

    advance = captured(step, batch) if GRAPHS else step
    for _ in range(epochs):
        model.train()
        for rows in torch.randperm(len(x), device=DEVICE).split(batch):
            advance(rows)
        score(model, *data["validation"])
    return {part: score(model, *examples)[1] for part, examples in data.items()}["test"]


# Adam's moments decay into denormal numbers, which are slow; XLA and TensorFlow flush them too.
torch.set_flush_denormal(True)
torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")  # as JAX does
serve(train, lambda array: torch.from_numpy(array).to(DEVICE))
