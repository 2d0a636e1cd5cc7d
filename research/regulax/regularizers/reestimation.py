"""Batch statistics that fit evaluation."""

from collections.abc import Callable
from typing import Any

from regulax.regularizers.base import Regularizer, Weights
from regulax.regularizers.normalization import BatchNorm


class ReestimateStatistics(Regularizer):
    """Take batch statistics anew, with dropout and augmentation off, before each evaluation.

    Dropout ahead of batch norm widens the variance that training stores.

    Formula: the mean of the statistics of 8 clean training batches
    Paper: Li et al. 2019, Understanding the disharmony between dropout and batch normalization
    """

    requires = (BatchNorm,)

    def for_evaluation(self, weights: Weights, statistics: Callable[..., Any]) -> Weights:
        return Weights(weights.params, statistics(weights.params, noise=False))
