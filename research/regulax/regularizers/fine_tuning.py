"""Methods that keep a model near its starting weights, all but those of its new head, `logits`."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict

from regulax.config.base import hyper
from regulax.config.ranges import Choice, LogUniform, Uniform
from regulax.errors import InputError
from regulax.models.sites import Site
from regulax.regularizers.averaging import EMA, SWA
from regulax.regularizers.base import Batch, Params, Pass, Regularizer, Task, Weights
from regulax.regularizers.hooks import stream
from regulax.regularizers.weights import Axes, WeightRegularizer
from regulax.wording import listed

HEAD = "logits"


def _body(method: Regularizer, params: Params) -> Params:
    """All parameters but the head's. A model that lacks either part is refused."""
    name = type(method).__name__
    if HEAD not in params:
        raise InputError(
            f"{name} needs the model's last layer to be named {HEAD!r}, at the top level, to tell "
            f"it from the others. The model has {listed(sorted(params))}."
        )
    if len(params) == 1:
        raise InputError(
            f"{name} has nothing to act on, since only the head, {HEAD!r}, is trained. "
            "Train some layers below it too."
        )
    return {layer: own for layer, own in params.items() if layer != HEAD}


class _BodyRegularizer(WeightRegularizer):
    """Its fields choose among the layers below the head."""

    @property
    def reach(self) -> str:
        return f"{super().reach}, leaving out the head"

    def mask(self, params: Params) -> Any:
        body = _body(self, params)
        return super().mask(body) | {HEAD: jax.tree.map(lambda _: False, params[HEAD])}


class L2SP(_BodyRegularizer):
    """Penalize the squared distance from the starting weights, and not from zero.

    The new head has no start worth keeping, so it is left out or pulled toward 0. As in `l2`, the
    sums have no factor of 1/2: the paper's alpha and beta are twice `strength` and `head`.

    Formula: loss + strength x sum (w - w_start)^2 + head x sum w_head^2
    Paper: Li, Grandvalet and Davoine 2018, Explicit inductive bias for transfer learning

    Attributes:
        strength: The weight of the sum over the layers below the head; 0 turns it off.
        head: The weight of the sum over the head's kernel; 0 leaves the head out.
    """

    spelling = "l2_sp"
    strength: float = hyper(1e-2, at_least=0, neutral=0.0, search=LogUniform(1e-4, 1.0))
    head: float = hyper(0.0, at_least=0, neutral=0.0)

    def init_state(self, params: Params) -> list[jax.Array]:
        return self.chosen(params)

    def penalty(self, params: Params, state: list[jax.Array]) -> jax.Array:
        pairs = zip(self.chosen(params), state, strict=True)
        moved = sum(jnp.square(w - start).sum() for w, start in pairs)
        size = sum(jnp.square(w).sum() for w in jax.tree.leaves(params[HEAD]) if w.ndim > 1)
        return jnp.asarray(self.strength * moved + self.head * size)

    def in_words(self, sites: Sequence[Site]) -> str:
        head = f". On the head's kernel, {self.head:g} x sum w^2" if self.head else ""
        return f"A penalty of {self.strength:g} x sum (w - w_start)^2, on {self.reach}{head}"


class LayerDecay(Regularizer):
    """Lower the learning rate by a factor for each block between a weight and the head.

    A block is a module at the model's top level, and their order is that of their sites. Those
    without a site count as earlier: first all with no number in their name, such as a ViT's patches
    and positions, as one block, then the others by name and number. A norm goes with its layer, and
    a last norm with the head. Weight decay is slowed alike, as in AdamW with a rate per group.

    Formula: learning_rate x decay^distance, where the head has distance 0 and the last block 1
    Paper: Clark, Luong, Le and Manning 2020, ELECTRA; Bao, Dong, Piao and Wei 2022, BEiT

    Attributes:
        decay: The factor from one block to the one before it; 1 gives all the same rate.
    """

    order = 90  # before constraints, which must hold of the shortened step
    decay: float = hyper(0.75, at_least=0, at_most=1, neutral=1.0, search=Uniform(0.4, 0.98))

    # A transformation is not told the sites, so the step is taken back in part after it is made.
    def init_state(self, params: Params) -> Params:
        return _body(self, params)

    def update_state(self, state: Params, params: Params) -> Params:
        return _body(self, params)

    def on_update(self, params: Params, state: Params, model_sites: Sequence[Site]) -> Params:
        return params | {
            name: _toward(state[name], params[name], self.decay**distance)
            for name, distance in _distances(state, model_sites).items()
        }

    def in_words(self, sites: Sequence[Site]) -> str:
        return (
            f"A learning rate per block: the full rate for the head and a last norm, and "
            f"{self.decay:g} times as much for each block further from the head"
        )


class ProbeFirst(Regularizer):
    """Train only the head at first, so that an unfitted head does not distort the features (LP-FT).

    The paper has two runs, each with a rate of its own. Here one schedule spans both stages, and
    the optimizer's moments and any batch statistics follow all layers from the first step.

    Formula: w = w_start below the head, while step < share x total_steps
    Paper: Kumar et al. 2022, Fine-tuning can distort pretrained features

    Attributes:
        share: The fraction of training in which only the head moves; 0 turns it off.
    """

    order = 200  # last, so that it undoes decay and constraints too
    share: float = hyper(0.25, at_least=0, at_most=1, neutral=0.0, search=Uniform(0.02, 0.6))

    def init_state(self, params: Params) -> Params:
        return _body(self, params)

    def on_update(
        self, params: Params, state: Params, step: jax.Array, total_steps: jax.Array
    ) -> Params:
        probing = step < self.share * total_steps
        return params | _either(probing, state, _body(self, params))

    def in_words(self, sites: Sequence[Site]) -> str:
        return f"All layers but the head frozen for the first {self.share:.0%} of steps"


class WiseFT(Regularizer):
    """Evaluate weights that lie between the starting ones and the tuned ones.

    The paper mixes the head too, since it starts from a zero-shot classifier. A new head knows
    nothing at its start, so here the tuned one is kept. Batch statistics, unless frozen, are
    taken anew for the mixed weights. With `ema` or `swa`, the average is what is mixed.

    Formula: (1 - share) x w_start + share x w, below the head
    Paper: Wortsman et al. 2022, Robust fine-tuning of zero-shot models

    Attributes:
        share: That of the tuned weights, the paper's alpha; 1 evaluates them as they are.
    """

    order = 20  # after averaging
    share: float = hyper(0.5, at_least=0, at_most=1, neutral=1.0, search=Uniform(0.3, 0.98))

    def init_state(self, params: Params) -> Params:
        return _body(self, params)

    def for_evaluation(
        self, weights: Weights, state: Params, statistics: Callable[..., Any]
    ) -> Weights:
        params = weights.params | _toward(state, _body(self, weights.params), self.share)
        return Weights(params, _either(self.share == 1, weights.batch_stats, statistics(params)))

    def in_words(self, sites: Sequence[Site]) -> str:
        return (
            f"After training, all weights but the head's set to {self.share:g} x the tuned ones + "
            f"{1 - self.share:g} x the starting ones, and unfrozen batch statistics taken anew"
        )


class Mixout(_BodyRegularizer):
    """In training, put random weights back to their start, and stretch the change of the others.

    As in the authors' code, all weights that leave one input of a layer share a draw, and so do
    all examples of a batch. The head is left out. Evaluation uses the weights as they are.

    Formula: w_start + keep x (w - w_start) / (1 - rate), where keep is 0 with probability rate
    Paper: Lee, Cho and Kang 2020, Mixout

    Attributes:
        rate: The chance that a weight is at its start in a step; 0 turns it off.
    """

    rate: float = hyper(0.5, at_least=0, below=1, neutral=0.0, search=Uniform(0.02, 0.9))

    def init_state(self, params: Params) -> dict[str, jax.Array]:
        return _by_path(self, lambda path, w, inputs: w, params)

    def objective(
        self,
        forward: Callable[..., Pass],
        params: Params,
        batch: Batch,
        state: dict[str, jax.Array],
        key: jax.Array,
    ) -> Pass:
        def mixed(path: str, w: jax.Array, inputs: Axes) -> jax.Array:
            last = max(inputs, default=w.ndim)  # a bias or a scale has a draw for each number
            shape = [size if axis <= last else 1 for axis, size in enumerate(w.shape)]
            keep = jax.random.uniform(stream(key, path), shape) >= self.rate
            return _toward(state[path], w, keep / (1 - self.rate))

        return forward(self.mapped(mixed, params), batch)

    def in_words(self, sites: Sequence[Site]) -> str:
        return f"Mixout toward the starting weights at a rate of {self.rate:g}, on {self.reach}"


class LoRA(_BodyRegularizer):
    """Train the head and a low-rank change of each chosen kernel, and freeze all other weights.

    A kernel counts as a matrix of inputs by units, a convolution's too. The paper adapts chosen
    matrices of attention; here the default is every kernel below the head. The change is merged in
    every pass and in the saved weights, so it saves neither time nor memory. It does not freeze
    batch statistics. No other method sees A and B: weight decay, for one, acts on the head alone.

    Formula: W_start + alpha / rank x A B, with A uniform within 1 / sqrt(inputs) and B = 0 at first
    Paper: Hu et al. 2022, LoRA: low-rank adaptation of large language models

    Attributes:
        rank: The columns of A and the rows of B.
        alpha: It scales the change, much as a learning rate for A and B would.
    """

    spelling = "lora"
    order = 200  # last, so that it undoes decay and constraints too
    # A search takes the first option for the weakest.
    rank: int = hyper(8, at_least=1, search=Choice(32, 8, 2))
    alpha: float = hyper(16.0, above=0, search=LogUniform(4.0, 128.0))

    def validate(self) -> None:
        if self.biases or self.norms:
            raise InputError("LoRA adapts kernels, not biases or norms.")

    def check(self, task: Task) -> None:
        super().check(task)
        for other in task.regularizers:
            if isinstance(other, L2SP | LayerDecay | ProbeFirst | WiseFT | Mixout | EMA | SWA):
                raise InputError(
                    f"{type(other).__name__} acts on weights that LoRA freezes, and would miss the "
                    "low-rank change: use one of the two."
                )

    def init_state(self, params: Params) -> Params:
        return _body(self, params)

    def init_own(self, params: Params, key: jax.Array) -> Params:
        def factors(path: str, w: jax.Array, inputs: Axes) -> dict[str, jax.Array]:
            stack = w.shape[: min(inputs, default=0)]  # layers under nn.scan
            rows = math.prod(w.shape[axis] for axis in inputs)
            units = math.prod(w.shape[len(stack) + len(inputs) :])
            a = jax.random.uniform(stream(key, path), (*stack, rows, self.rank), minval=-1)
            return {"a": a / math.sqrt(rows), "b": jnp.zeros((*stack, self.rank, units))}

        return _by_path(self, factors, params)

    def on_weights(self, params: Params, own: Params) -> Params:
        def merged(path: str, w: jax.Array, _: Axes) -> jax.Array:
            return w + self.alpha / self.rank * (own[path]["a"] @ own[path]["b"]).reshape(w.shape)

        return self.mapped(merged, params | jax.lax.stop_gradient(_body(self, params)))

    def on_update(self, params: Params, state: Params) -> Params:
        return params | state

    def in_words(self, sites: Sequence[Site]) -> str:
        return (
            f"LoRA of rank {self.rank} and alpha {self.alpha:g}, on {self.reach}. The head is "
            "trained, and all else is frozen"
        )


def _toward(start: Params, end: Params, share: Any) -> Params:
    """The point at `share` of the way. It is exactly `end` at 1, and where nothing has moved."""
    return jax.tree.map(lambda a, b: b + (1 - share) * (a - b), start, end)


def _either(condition: Any, first: Any, second: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), first, second)


def _by_path(method: WeightRegularizer, make: Callable[..., Any], params: Params) -> dict[str, Any]:
    """What `make` gives for each chosen parameter, with the arguments and paths of `mapped`."""
    found: dict[str, Any] = {}
    method.mapped(lambda path, *rest: found.setdefault(path, make(path, *rest)), params)
    return found


def _distances(body: Params, sites: Sequence[Site]) -> dict[str, int]:
    """How many blocks lie from each top-level name to the head."""
    # A norm is a module of vectors alone.
    layers = {path[0] for path, w in flatten_dict(body).items() if w.ndim > 1 or len(path) == 1}
    marked = list(dict.fromkeys(s.name.split("/")[0] for s in sites if s.kind != "input"))
    unmarked = sorted(
        layers - set(marked), key=lambda n: re.sub(r"\d+", lambda m: m[0].zfill(9), n)
    )
    order = [name for name in unmarked if re.search(r"\d", name)] + marked
    places = {name: len(layers.intersection(order[i:])) for i, name in enumerate(order)}
    places = dict.fromkeys(unmarked, len(layers.intersection(order)) + 1) | places

    def distance(name: str) -> int:
        # The norm at a site is named after it, as in `stem_preactivation`.
        owners = [place for place in places if f"{name}_".startswith(f"{place}_")]
        return places[max(owners, key=len)] if owners else 0

    return {name: distance(name) for name in body}
