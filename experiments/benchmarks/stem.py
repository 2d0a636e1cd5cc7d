"""Images a second through DINOv2-small at 168 pixels, in turn with PyTorch, on all cores.

python experiments/benchmarks/stem.py [PYTHON_WITH_TORCH_AND_TRANSFORMERS]
"""

import statistics
import subprocess
import sys

START = """
import numpy as np, time
x = np.random.default_rng(0).integers(0, 256, (192, 168, 168, 3), "u1")
"""
OURS = """
import pathlib, tempfile
import regulax as rx
from regulax.data import load
from regulax.execution.stems import _compute
data = load(rx.Data.from_arrays(x, np.arange(192) % 2, copies="keep"))
model = rx.models.Pretrained().pinned()
began = time.perf_counter()
with tempfile.TemporaryDirectory() as folder:
    _compute(data, model, (), len(x), "", pathlib.Path(folder))
"""
THEIRS = """
import torch, transformers
model = transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval()
began = time.perf_counter()
with torch.inference_mode():
    for batch in torch.tensor(x).split(16):
        model(batch.permute(0, 3, 1, 2) / 255)
"""
END = "print(len(x) / (time.perf_counter() - began))"

sides = {
    "regulax": (sys.executable, OURS),
    "PyTorch": ([sys.executable, *sys.argv[1:]][-1], THEIRS),
}
rates = {name: [] for name in sides}
for _ in range(3):
    for name, (python, code) in sides.items():
        said = subprocess.check_output(
            [python, "-c", f"{START}{code}{END}"], stderr=subprocess.DEVNULL
        )
        rates[name].append(float(said))
print({name: round(statistics.median(own), 1) for name, own in rates.items()})
