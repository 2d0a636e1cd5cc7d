"""Softer targets."""

import optax

from regulax.config.base import hyper
from regulax.config.ranges import Uniform
from regulax.regularizers.base import Batch, Regularizer


class LabelSmoothing(Regularizer):
    """Spread some of each target over all classes, so that the model is never pushed to certainty.

    Formula: (1 - amount) x target + amount / classes
    Paper: Szegedy, Vanhoucke, Ioffe, Shlens and Wojna 2016, Rethinking the Inception architecture
    """

    order = 60
    amount: float = hyper(0.1, at_least=0, below=1, neutral=0.0, search=Uniform(0.02, 0.3))

    def on_batch(self, batch: Batch) -> Batch:
        return batch._replace(targets=optax.smooth_labels(batch.targets, self.amount))
