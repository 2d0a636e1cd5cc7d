"""The base class of every method, and what its hooks receive and return."""

import dataclasses
import difflib
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import optax

from regulax.config.base import Config
from regulax.errors import InputError, unknown
from regulax.models.sites import Site
from regulax.wording import snake_case

Params = Any
History = dict[str, list[float]]


class Batch(NamedTuple):
    """The examples of one step.

    Attributes:
        inputs: One per example, before standardization. Images lie in 0 to 1.
        targets: A probability per example and class. In a regression, one standardized number.
    """

    inputs: jax.Array
    targets: jax.Array


class Pass(NamedTuple):
    """One pass of a batch through the model, in training mode.

    Attributes:
        losses: One per example. Their mean is minimized.
        logits: One per example and class, or the one output of a regression.
        activations: By site id (`id#2` for a second use), after normalization and before noise.
        batch_stats: The running statistics after this batch.
    """

    losses: jax.Array
    logits: jax.Array
    activations: dict[str, jax.Array]
    batch_stats: Any


class Weights(NamedTuple):
    """All that evaluation needs.

    Attributes:
        params: The trained parameters, as linen's nested dict.
        batch_stats: The running statistics, likewise; empty if the model keeps none.
    """

    params: Params
    batch_stats: Any


class Decision(NamedTuple):
    """What a stopping rule says after an evaluation.

    Attributes:
        stop: Whether training ends now.
        keep: Whether the present weights are the ones to report so far.
    """

    stop: bool
    keep: bool


@dataclass(frozen=True)
class Task:
    """What a regularizer may look at to see whether it can act.

    Attributes:
        shape: Of one example: (height, width, channels) for images.
        classes: How many classes the data has: 0 in a regression.
        batch_size: Examples in a step.
        sites: The input, then every site that the model marks.
        regularizers: All methods of the arm, this one too.
        metrics: The columns of the history.
        layers: "dropout" and "batch_norm", if the model has its own.
    """

    shape: tuple[int, ...]
    classes: int
    batch_size: int
    sites: tuple[Site, ...]
    regularizers: tuple["Regularizer", ...]
    metrics: tuple[str, ...]
    layers: frozenset[str] = frozenset()


_FACTS = ("key", "total_steps", "model_sites", "classes", "examples", "labels")
_ALWAYS = (*_FACTS, "step", "learning_rate", "mean", "deviation", "state", "own", "shared_key")
_IN_STEP = (*_ALWAYS, "indices", "evaluate")
_AFTER = (*_IN_STEP, "batch", "output", "gradients")
_LIGHT_HOOKS = {"on_batch", "at_site", "penalty", "transformation"}  # they add little to a step

# Each hook in the order that it runs: how many arguments it takes, and the extras that it may name.
HOOKS: dict[str, tuple[int, tuple[str, ...]]] = {
    "init_state": (1, _FACTS),
    "init_own": (1, _FACTS),
    "on_batch": (1, _IN_STEP),
    "on_weights": (1, _ALWAYS),
    "normalize": (3, ()),
    "at_site": (2, (*_ALWAYS, "indices")),
    "on_loss": (2, (*_IN_STEP, "batch")),
    "objective": (3, _IN_STEP),
    "penalty": (1, (*_IN_STEP, "batch", "output")),
    "gradient": (2, _IN_STEP),
    "transformation": (0, ("learning_rate", "step", "total_steps")),
    "on_update": (1, _IN_STEP),
    "update_state": (2, _AFTER),
    "to_log": (1, _AFTER),
    "for_evaluation": (1, (*_ALWAYS, "statistics")),
    "predict": (2, ("key", "classes", "target_deviation")),
    "stopping": (1, ("warmup", "metric", "higher_is_better", "memory")),
}
_PASSIVE = ("init_state", "init_own", "update_state")


class Regularizer(Config):
    """A frozen dataclass that overrides any of the pure hooks below.

    A hook gets extras by naming them as further parameters: `key`, `step`, `state` and the others
    in `HOOKS`.

    Attributes:
        order: Of the class: methods that share a hook run from the lowest, then by name.
        needs_images: Of the class: whether feature vectors are refused.
        needs_classes: Of the class: whether a regression is refused. One with `on_loss` does.
        requires: Of the class: methods that it builds on, which the arm or the model must have.
    """

    order: ClassVar[int] = 100
    needs_images: ClassVar[bool] = False
    needs_classes: ClassVar[bool] = False
    requires: ClassVar[tuple[type["Regularizer"], ...]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, member in vars(cls).items():
            if name in HOOKS and callable(member) and not inspect.isfunction(member):
                raise InputError(
                    f"{cls.__name__}.{name} must be a plain method, with no decorator."
                )
            close = difflib.get_close_matches(name, HOOKS, n=1, cutoff=0.85)
            if close and name not in HOOKS and name[0] != "_" and inspect.isfunction(member):
                raise InputError(f"{cls.__name__}.{name} is no hook. Did you mean {close[0]!r}?")
        for hook in filter(cls.has, HOOKS):
            if extra := set(cls.extras(hook)) - set(HOOKS[hook][1]):
                raise unknown(f"extra for {cls.__name__}.{hook} named", min(extra), HOOKS[hook][1])

    def init_state(self, params: Params, /, *_: Any, **extras: Any) -> Any:
        """The method's state, a pytree of arrays. Other hooks get it as `state`."""

    def init_own(self, params: Params, /, *_: Any, **extras: Any) -> Any:
        """Parameters of the method's own, which the optimizer trains. Hooks get them as `own`."""

    def on_batch(self, batch: Batch, /, *_: Any, **extras: Any) -> Batch:
        """Change the inputs or the targets, before standardization."""
        return batch

    def on_weights(self, params: Params, /, *_: Any, **extras: Any) -> Params:
        """The weights that the model computes with, in every pass and in evaluation."""
        return params

    def normalize(self, x: jax.Array, site: Site, training: bool, /) -> jax.Array:
        """A layer at each site, in training and evaluation. It may create linen modules."""
        return x

    def at_site(self, x: jax.Array, site: Site, /, *_: Any, **extras: Any) -> jax.Array:
        """Noise at each site, in training only."""
        return x

    def on_loss(self, losses: jax.Array, logits: jax.Array, /, *_: Any, **extras: Any) -> jax.Array:
        """Reweight or replace `losses[example, class]`, the loss if that class were the label.

        An example's loss is the mean of these under its targets, however mixed or smoothed.
        """
        return losses

    def objective(
        self, forward: Callable[..., Pass], params: Params, batch: Batch, /, *_: Any, **extras: Any
    ) -> Pass:
        """The pass whose losses are minimized. `forward(params, batch, draw)` may be run often."""
        return forward(params, batch)

    def penalty(self, params: Params, /, *_: Any, **extras: Any) -> jax.Array | float:
        """A number that is added to the loss, and logged apart."""
        return 0.0

    def gradient(
        self, compute: Callable[[Params], Any], params: Params, /, *_: Any, **extras: Any
    ) -> tuple[Params, Any]:
        """The gradients, and the rest of what `compute(params)` gives. It may be run often."""
        return compute(params)

    def transformation(self, /, *_: Any, **extras: Any) -> optax.GradientTransformation:
        """What is chained after the optimizer, and acts on its updates."""
        return optax.identity()

    def on_update(self, params: Params, /, *_: Any, **extras: Any) -> Params:
        """Constrain the weights after each update."""
        return params

    def update_state(self, state: Any, params: Params, /, *_: Any, **extras: Any) -> Any:
        """The state after a step, with the same shapes and types."""
        return state

    def to_log(self, params: Params, /, *_: Any, **extras: Any) -> dict[str, jax.Array]:
        """Numbers of this step. Their means become columns of the history, and figures."""
        return {}

    def for_evaluation(self, weights: Weights, /, *_: Any, **extras: Any) -> Weights:
        """The weights that are scored and saved."""
        return weights

    def predict(
        self, model: Callable[..., jax.Array], inputs: jax.Array, /, *_: Any, **extras: Any
    ) -> jax.Array:
        """The logits in evaluation. `model(inputs, key)` has noise on."""
        return model(inputs)

    def stopping(self, history: History, /, *_: Any, **extras: Any) -> Decision:
        """Whether to stop, and whether to report the present weights. It runs on the host."""
        return Decision(stop=False, keep=True)

    @classmethod
    def method_name(cls) -> str:
        """`BatchNorm` is `batch_norm`: its name in `ablate`, and that of its random stream."""
        return vars(cls).get("spelling", snake_case(cls.__name__))

    @classmethod
    def has(cls, hook: str) -> bool:
        own = getattr(cls, hook, None)
        return inspect.isfunction(own) and own is not getattr(Regularizer, hook)

    @classmethod
    def extras(cls, hook: str) -> list[str]:
        parameters = inspect.signature(getattr(cls, hook)).parameters.values()
        named = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        return named[1 + HOOKS[hook][0] :]

    @classmethod
    def wants(cls, extra: str) -> bool:
        return any(extra in cls.extras(hook) for hook in filter(cls.has, HOOKS))

    def views(self) -> dict[tuple[str, ...], float] | None:
        """Over a frozen stem: `{}` if `on_batch` leaves inputs alone, so that they can be cached.

        By default the stem runs in every step of an arm with `on_batch`.
        """
        return None

    def acts_at(self, site: Site) -> bool:
        """Whether `normalize` or `at_site` is called there."""
        return True

    def in_words(self, sites: Sequence[Site]) -> str:
        """What to build in another library, for a model with these sites."""
        return repr(self)

    def check(self, task: Task) -> None:
        """Raise `InputError` if this method cannot act on the task. Overrides call this one too."""
        name = type(self).__name__
        if not any(self.has(hook) for hook in HOOKS if hook not in _PASSIVE):
            raise InputError(f"{name} would do nothing: it has no hook that acts on training.")
        if self.has("update_state") and not self.has("init_state"):
            raise InputError(f"{name} has update_state, and so needs init_state.")
        if self.wants("own") and not self.has("init_own"):
            raise InputError(f"{name} names `own`, and so needs init_own.")
        if self.needs_images and len(task.shape) != 3:
            raise InputError(f"{name} needs images, and the data are feature vectors.")
        if (self.needs_classes or self.has("on_loss")) and not task.classes:
            raise InputError(
                f"{name} ({self.method_name()}) needs classes, and this is a regression."
            )
        for required in self.requires:
            in_arm = any(isinstance(method, required) for method in task.regularizers)
            if not (in_arm or required.method_name() in task.layers):
                raise InputError(f"{name} needs {required.__name__} in the same arm.")


def in_order(regularizers: Iterable[Regularizer]) -> dict[str, Regularizer]:
    """Regularizers in the order that their hooks run, by the names of their random streams."""
    named: dict[str, Regularizer] = {}
    for method in sorted(regularizers, key=lambda m: (m.order, m.method_name(), repr(m))):
        name = method.method_name()
        repeats = sum(other.method_name() == name for other in named.values())
        named[f"{name}#{repeats + 1}" if repeats else name] = method
    return named


def idle(method: Regularizer) -> Regularizer | None:
    """With the same program and no effect. Only regulax's own are known to have none."""
    declared = method.declared("neutral").items()
    neutral = {name: value for name, value in declared if getattr(method, name) is not None}
    is_plain = neutral and all(type(getattr(method, name)) is float for name in neutral)
    is_light = {*filter(method.has, HOOKS)} <= _LIGHT_HOOKS
    is_demanding = method.needs_images or method.requires or method.wants("evaluate")
    is_ours = type(method).__module__.startswith("regulax.")
    can_idle = is_plain and is_light and is_ours and not is_demanding
    return dataclasses.replace(method, **neutral) if can_idle else None
