"""Changes to the loss: softer targets, other weights, and terms on what the model computes."""

import jax
import jax.numpy as jnp
import optax

from regulax.config.base import hyper
from regulax.config.ranges import LogUniform, Uniform
from regulax.errors import InputError
from regulax.models.sites import Site
from regulax.regularizers.base import Batch, Params, Pass, Regularizer, Task
from regulax.regularizers.normalization import Normalization
from regulax.regularizers.placement import SiteRegularizer


class LabelSmoothing(Regularizer):
    """Spread some of each target over all classes, so that the model is never pushed to certainty.

    Formula: (1 - amount) x target + amount / classes
    Paper: Szegedy, Vanhoucke, Ioffe, Shlens and Wojna 2016, Rethinking the Inception architecture

    Attributes:
        amount: The share that is spread, over the true class too; 0 keeps the targets.
    """

    order = 60
    needs_classes = True
    amount: float = hyper(0.1, at_least=0, below=1, neutral=0.0, search=Uniform(0.02, 0.3))

    def on_batch(self, batch: Batch) -> Batch:
        return batch._replace(targets=optax.smooth_labels(batch.targets, self.amount))

    def views(self) -> dict[tuple[str, ...], float] | None:
        return {} if type(self) is LabelSmoothing else None


class FocalLoss(Regularizer):
    """Weigh an example the less, the surer the model already is of its label.

    Formula: -(1 - p)^gamma x log p, for the label's probability p
    Paper: Lin, Goyal, Girshick, He and Dollár 2017, Focal loss for dense object detection

    Attributes:
        gamma: The higher, the less easy examples count; 0 is plain cross-entropy.
    """

    gamma: float = hyper(2.0, at_least=0, neutral=0.0, search=Uniform(0.2, 3.0))

    def on_loss(self, losses: jax.Array, logits: jax.Array) -> jax.Array:
        doubt = -jnp.expm1(jax.nn.log_softmax(logits))
        # For a gamma below 1, the slope at 0 is infinite.
        return losses * jnp.maximum(doubt, 1e-7) ** self.gamma


class ClassWeights(Regularizer):
    """Weigh each class by the inverse of its size. The mean weight of an example is 1.

    Formula: examples / (classes x class size) at power 1, as scikit-learn's "balanced"
    Paper: King and Zeng 2001, Logistic regression in rare events data

    Attributes:
        power: The exponent of the inverse size; 1 balances the classes, and 0 changes nothing.
    """

    power: float = hyper(1.0, at_least=0, neutral=0.0, search=Uniform(0.1, 1.0))

    def init_state(self, params: Params, labels: jax.Array, classes: int) -> jax.Array:
        weights = jnp.maximum(jnp.bincount(labels, length=classes), 1) ** -self.power
        return weights / weights[labels].mean()

    def on_loss(self, losses: jax.Array, logits: jax.Array, state: jax.Array) -> jax.Array:
        return losses * state


class EarlyLearning(Regularizer):
    """Hold each example to its own earlier predictions, so that wrong labels are not memorized.

    Formula: loss + strength x log(1 - <p, t>), with t <- momentum x t + (1 - momentum) x p
    Paper: Liu, Niles-Weed, Razavian and Fernandez-Granda 2020, Early-learning regularization

    Attributes:
        strength: The term's weight; 0 turns it off.
        momentum: The share of t that is kept each time its example is seen, about once an epoch.
    """

    needs_classes = True
    strength: float = hyper(3.0, at_least=0, neutral=0.0, search=LogUniform(0.1, 7.0))
    momentum: float = hyper(0.7, at_least=0, below=1)

    def init_state(self, params: Params, labels: jax.Array, classes: int) -> jax.Array:
        return jnp.zeros((len(labels), classes))

    def penalty(
        self, params: Params, output: Pass, state: jax.Array, indices: jax.Array
    ) -> jax.Array:
        targets = self._targets(state[indices], output)
        agreement = (jax.nn.softmax(output.logits) * targets).sum(1)
        return self.strength * jnp.log1p(-jnp.minimum(agreement, 1 - 1e-4)).mean()

    def update_state(
        self, state: jax.Array, params: Params, output: Pass, indices: jax.Array
    ) -> jax.Array:
        return state.at[indices].set(self._targets(state[indices], output))

    def _targets(self, earlier: jax.Array, output: Pass) -> jax.Array:
        now = jax.nn.softmax(jax.lax.stop_gradient(output.logits))
        return self.momentum * earlier + (1 - self.momentum) * now


class KLSparsity(SiteRegularizer):
    """Pull each unit's mean activity toward a small value.

    Formula: loss + strength x sum over units of KL(Bernoulli(target) || Bernoulli(mean activity))
    Paper: Ng 2011, Sparse autoencoder (CS294A lecture notes)

    Attributes:
        strength: The penalty's weight; 0 turns it off.
        target: The wanted activity of a unit or channel, as a mean over the batch and positions.
        squash: Take 1 - exp(-|a|) as activity, to bring ReLUs into 0 to 1. False suits sigmoids.
    """

    strength: float = hyper(1e-3, at_least=0, neutral=0.0, search=LogUniform(1e-5, 3e-2))
    target: float = hyper(0.1, above=0, below=1)
    squash: bool = True

    def check(self, task: Task) -> None:
        super().check(task)
        norms = [other for other in task.regularizers if isinstance(other, Normalization)]
        sites = filter(self.acts_at, task.sites)
        if not any(site.learned or any(norm.acts_at(site) for norm in norms) for site in sites):
            raise InputError(
                "KLSparsity has nothing to act on, since no trained weights come before its sites."
            )

    def penalty(self, params: Params, output: Pass, model_sites: tuple[Site, ...]) -> jax.Array:
        total, goal = jnp.zeros(()), self.target
        for site in filter(self.acts_at, model_sites):
            uses = [v for name, v in output.activations.items() if name.split("#")[0] == site.id]
            values = jnp.concatenate([own.reshape(-1, own.shape[-1]) for own in uses], dtype="f4")
            activity = -jnp.expm1(-jnp.abs(values)) if self.squash else values
            mean = jnp.clip(activity.mean(0), 1e-6, 1 - 1e-6)
            divergence = goal * jnp.log(goal / mean) + (1 - goal) * jnp.log((1 - goal) / (1 - mean))
            total += divergence.sum()
        return self.strength * total
