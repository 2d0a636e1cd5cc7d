"""What else a user could fit to a table: a linear model, and gradient boosting.

Each is fitted to a replicate's training rows, takes its one setting from the validation rows, and
is scored as a net is. Neither takes part in any choice or comparison between arms.
"""

import functools
import importlib.metadata
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from regulax.data import Part
from regulax.data.encoding import Encoding
from regulax.execution import scoring
from regulax.execution.identity import VERSIONS, digest
from regulax.execution.jobs import Job
from regulax.store.record import Scores

_MOST_CELLS = 3 * 10**7  # of the linear model's inputs
_MOST_CLASSES = 100  # boosting grows trees for each
_PENALTIES = (100, 10, 1, 0.1, 0.01)
_CHUNK = 8192

Predict = Callable[[np.ndarray], np.ndarray]


def jobs(references: list[Job], weighted: bool) -> dict[str, dict[int, Job]]:
    """By name and seed: the reference's jobs, of which only the examples and the metric count."""
    run = references[0].run
    if not run.columns_fitted or run.blueprint.task.classes > _MOST_CLASSES:
        return {}
    versions = VERSIONS["regulax"], importlib.metadata.version("scikit-learn")

    settings: dict[str, Any] = {"class_weight": "balanced"} if weighted else {}

    def job_of(name: str, job: Job) -> Job:
        how = job.metric.key, job.run.leans, job.run.seed, [*job.examples], settings
        identity = {"yardstick": digest(name, versions, how), "data": job.identity["data"]}
        tests = {named: key for named, key in job.tests.items() if key in job.examples}
        own = job.but(id=digest(identity), label=name, identity=identity)
        return own.but(tests=tests, shifts={}, settings=settings, rivals=None)

    return {name: {job.run.seed: job_of(name, job) for job in references} for name in _FITS}


def scores(job: Job) -> dict[str, Scores]:
    run, stored = job.run, np.load(job.data.path, mmap_mode="r")
    task = run.blueprint.task
    with warnings.catch_warnings(action="ignore"):  # of solvers that stop short, and empty columns
        model, inputs = _FITS[job.label](job, stored)

    def logits(rows: np.ndarray) -> np.ndarray:
        if not task.classes:
            return model.predict(inputs(rows))[:, None]
        found = np.zeros((len(rows), task.classes))
        found[:, model.classes_] = model.predict_proba(inputs(rows))
        return np.log(found.clip(1e-12))

    # In chunks of one size, so that it compiles once.
    reduce = jax.jit(functools.partial(task.outcomes, run.metrics, fitted=run.values.fitted))

    def outcomes(part: Part) -> Any:
        size = min(_CHUNK, len(run.train))
        places = np.resize(np.arange(len(part)), (-(-len(part) // size), size))
        chunks = [reduce(np.float32(logits(part.rows[own])), part.labels[own]) for own in places]
        return jax.tree.map(lambda *each: np.concatenate(each)[: len(part)], *chunks)

    scorer = scoring.Scorer(job, {n: outcomes(p) for n, p in scoring.own_parts(job).items() if p})
    scorer.add({key: outcomes(part) for key, part in job.examples.items()})
    return scorer.scores


def _linear(job: Job, stored: np.ndarray) -> tuple[Any, Predict]:
    """On standardized numbers and the net's categories."""
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.metrics import log_loss, mean_squared_error

    run, encoding = job.run, job.run.values.encoding
    first = np.r_[True, np.diff(encoding.source) != 0]
    edges = [own.edges or (0, 1) for own in run.columns_fitted]
    low, high, median = np.array(
        [(e[0], e[-1], own.median) for e, own in zip(edges, run.columns_fitted, strict=True)]
    )[encoding.source].T
    whole = encoding._replace(
        fill=np.where(encoding.is_piece, (median - low) / (high - low), encoding.fill),
        slope=np.where(encoding.is_piece, 1 / (high - low), encoding.slope),
        ceiling=np.where(encoding.is_piece, 2, encoding.ceiling),
    )
    plain = Encoding(*(np.asarray(own)[first | ~encoding.is_piece] for own in whole))
    train = run.sample(run.train, min(len(run.train), _MOST_CELLS // len(plain.source)))
    x = plain(stored[train.rows]).astype(float)
    mean, deviation = x.mean(0), np.where(plain.is_piece & (x.std(0) > 0), x.std(0), 1)

    def inputs(rows: np.ndarray) -> np.ndarray:
        return (plain(stored[rows]) - mean) / deviation

    def fit(penalty: float) -> Any:
        model = LogisticRegression(C=1 / penalty, max_iter=200) if classes else Ridge(penalty)
        return model.set_params(**job.settings).fit((x - mean) / deviation, train.labels)

    def loss(model: Any) -> float:
        held = run.sample(run.validation, min(len(run.validation), len(train)))
        if not classes:
            return mean_squared_error(held.labels, model.predict(inputs(held.rows)))
        known = np.isin(held.labels, model.classes_)
        chances = model.predict_proba(inputs(held.rows[known]))
        return log_loss(held.labels[known], chances, labels=model.classes_)

    classes = run.blueprint.task.classes
    return min(map(fit, _PENALTIES), key=loss) if run.validation else fit(1), inputs


def _boosting(job: Job, stored: np.ndarray) -> tuple[Any, Predict]:
    """With scikit-learn's defaults, and as many trees as the validation rows ask for."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    run, encoding = job.run, job.run.values.encoding
    is_category = np.array([own.kind == "category" for own in run.columns_fitted])
    is_code = ~encoding.is_piece & (encoding.slope > 0)
    common = {
        n: encoding.top[is_code & (encoding.source == n)] for n in np.flatnonzero(is_category)
    }

    def inputs(rows: np.ndarray) -> np.ndarray:
        x = np.array(stored[rows], float)
        for column, codes in common.items():  # all others are one more category
            x[:, column] = np.where(
                np.isin(x[:, column], codes), x[:, column] + 1, 0 * x[:, column]
            )
        return np.where(is_empty, 0, x)

    is_empty = np.isnan(stored[run.train.rows]).all(0)
    classes, held = run.blueprint.task.classes, run.validation
    known = np.isin(held.labels, run.train.labels) if classes else slice(None)
    stopping = {"X_val": inputs(held.rows[known]), "y_val": held.labels[known]} if held else {}
    model = (HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor)(
        categorical_features=is_category,
        early_stopping=bool(held),
        max_iter=1000 if held else 100,
        tol=0,
        random_state=run.seed,
        **job.settings,
    )
    return model.fit(inputs(run.train.rows), run.train.labels, **stopping), inputs


_FITS = {"linear model": _linear, "gradient boosting": _boosting}
