"""`regulax ablate` on photos, from an empty cache, beside a logistic regression on its features.

python experiments/benchmarks/photos.py scene15 [--per-class 10]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from threadpoolctl import threadpool_limits

import regulax as rx
from regulax.data import Data
from regulax.data.splits import FOLDS
from regulax.execution.datasets import Datasets
from regulax.execution.stems import Cached
from regulax.study.automatic import ablation

parser = argparse.ArgumentParser()
parser.add_argument("data")
parser.add_argument("--per-class", type=int)
parser.add_argument("--out", default="runs/photos-benchmark")
given = parser.parse_args()

rx.models.Pretrained().pinned()  # the download is not timed
with tempfile.TemporaryDirectory() as cache:
    cache = os.environ.setdefault("REGULAX_CACHE", cache)
    options = ["--per-class", str(given.per_class)] if given.per_class else []
    began = time.monotonic()
    command = [sys.executable, "-m", "regulax", "ablate", given.data, "--out", given.out, *options]
    subprocess.run(command, check=True)
    seconds = time.monotonic() - began

    study, datasets = (
        ablation(Data(given.data, per_class=given.per_class), folds=FOLDS),
        Datasets(0),
    )
    stem = Cached(study.model.pinned(), (), 0)
    features = np.load(datasets.file(datasets.load(study.data), study.data.name, stem).path)
    (analysis,) = rx.read(given.out).analyses
    setting, scores = analysis.setting, []
    for seed, fold in study.places(study.settings[0])[: setting.reference.planned]:
        parts = datasets.split(study.data, seed, fold, True)
        search = LogisticRegressionCV(Cs=np.logspace(-3, 1, 5), max_iter=1000)
        with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=FutureWarning):
            search.fit(features[parts.train.rows], parts.train.labels)
        right = search.predict(features[parts.test.rows]) == parts.test.labels
        scores.append(setting.scoring.weights(parts.test.labels) @ right)
ours = setting.values(setting.procedure or setting.recommended).mean()
print(f"{seconds:.0f} s. Recommended: {ours:.2%}. Logistic regression: {np.mean(scores):.2%}.")
