"""Metrics from logits, on the host and in float64: no batch or padding can weigh on them."""

import base64
import hashlib

import numpy as np

from regulax.data import Part
from regulax.store.record import Choosing, Scores

CALIBRATION_BINS = 15


def summary(logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Log loss, accuracy, and accuracy with every class that is present weighted alike."""
    logs = _log_probabilities(logits)
    right = (logs.argmax(1) == labels) & np.isfinite(logs).all(1)
    counts = np.bincount(labels)
    return {
        "loss": float(-logs[np.arange(len(labels)), labels].mean()),
        "accuracy": float(right.mean()),
        "balanced_accuracy": float(
            (np.bincount(labels, right)[counts > 0] / counts[counts > 0]).mean()
        ),
    }


def scores(logits: np.ndarray, part: Part, fingerprint: str | None = None) -> Scores:
    """All metrics. With the data's fingerprint, also what happened to each example."""
    labels, classes = part.labels, logits.shape[1]
    predicted, confidence = logits.argmax(1), np.exp(_log_probabilities(logits).max(1))
    right = predicted == labels
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    reliability = [
        (int(inside.sum()), float(confidence[inside].mean()), float(right[inside].mean()))
        for inside in (bins == number for number in np.unique(bins))
    ]
    fields = summary(logits, labels) | {
        "calibration_error": sum(n * abs(c - a) for n, c, a in reliability) / len(labels),
        "class_counts": np.bincount(labels, minlength=classes).tolist(),
        "class_correct": np.bincount(labels[right], minlength=classes).tolist(),
    }
    if fingerprint is not None:
        order = by_class(part)
        pairs, counts = np.unique(np.c_[labels, predicted][~right], axis=0, return_counts=True)
        fields |= {
            "confusion": np.c_[pairs, counts].tolist(),
            "reliability": reliability,
            "correct_bits": _text(np.packbits(right[order])),
            "examples": examples_digest(part, fingerprint),
        }
    return Scores.model_validate(fields)


def choosing(logits: np.ndarray, part: Part) -> Choosing:
    order = by_class(part)
    logs, labels = _log_probabilities(logits)[order], part.labels[order]
    losses = np.minimum(-logs[np.arange(len(labels)), labels], np.finfo("f2").max).astype("<f2")
    return Choosing(
        correct_bits=_text(np.packbits(logs.argmax(1) == labels)), loss_bytes=_text(losses)
    )


def examples_digest(part: Part, fingerprint: str) -> str:
    order = by_class(part)
    examples = np.r_[part.rows[order], part.labels[order]].astype("<i8").tobytes()
    return hashlib.sha256(fingerprint.encode() + examples).hexdigest()[:16]


def by_class(part: Part) -> np.ndarray:
    """The order in which a record lists examples."""
    return np.lexsort((part.rows, part.labels))


def _text(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()


def _log_probabilities(logits: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        shifted = logits.astype(np.float64) - logits.max(1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
