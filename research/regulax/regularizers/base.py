"""The base class of every method."""

import dataclasses
import difflib
import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import ClassVar

from regulax.errors import InputError, unknown
from regulax.regularizers.arguments import Task
from regulax.sites import Kind, Site
from regulax.study.values import Value

_ALWAYS = ("key", "step", "total_steps", "state", "learning_rate", "mean", "model_sites")

# Each hook in the order that it runs: how many arguments it takes, and the extras that it may name.
HOOKS: dict[str, tuple[int, tuple[str, ...]]] = {
    "init_state": (1, ("key", "total_steps")),
    "on_batch": (1, _ALWAYS),
    "normalize": (3, ()),
    "at_site": (2, _ALWAYS),
    "objective": (3, _ALWAYS),
    "penalty": (1, (*_ALWAYS, "output")),
    "gradient": (2, _ALWAYS),
    "transformation": (0, ("learning_rate", "step", "total_steps")),
    "on_update": (1, _ALWAYS),
    "update_state": (2, (*_ALWAYS, "batch", "output", "gradients")),
    "for_evaluation": (1, (*_ALWAYS, "statistics")),
    "predict": (2, ("key",)),
    "stopping": (1, ("warmup", "metric", "memory")),
}
_PLACES = {
    "input": "on the standardized {}",
    "preactivation": "before the activation of {}",
    "output": "after the activation, and any pooling, of {}",
    "branch": "on the residual branch of {}",
}


class Regularizer(Value):
    """A frozen dataclass with any of these pure hooks.

        init_state(params) -> state                  once, before training
        on_batch(batch) -> batch                     augmentation and targets
        normalize(x, site, training) -> x            a layer, in training and evaluation
        at_site(x, site) -> x                        noise, in training only
        objective(forward, params, batch) -> Pass    may call forward(params, batch, draw) often
        penalty(params) -> scalar                    added to the loss, and logged apart
        gradient(compute, params) -> (grads, aux)    may call compute(params) often
        transformation() -> optax transformation     chained after the optimizer
        on_update(params) -> params                  constraints
        update_state(state, params) -> state         last in every step
        for_evaluation(weights) -> weights           what is scored and saved
        predict(model, inputs) -> logits             may call model(inputs, key) with noise on
        stopping(history) -> Decision                on the host, after each evaluation

    A hook gets extras by naming them as further parameters: `key`, `step`, `total_steps`, `state`
    and the others in `HOOKS`. Methods that share a hook run by `order`, then by name.
    """

    order: ClassVar[int] = 100
    needs_images: ClassVar[bool] = False
    requires: ClassVar[tuple[type["Regularizer"], ...]] = ()  # methods that it builds on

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

    @classmethod
    def method_name(cls) -> str:
        """`BatchNorm` is `batch_norm`: its name in `ablate`, and that of its random stream."""
        words = re.sub("(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", cls.__name__)
        return vars(cls).get("spelling", words.lower())

    @classmethod
    def has(cls, hook: str) -> bool:
        return inspect.isfunction(getattr(cls, hook, None))

    @classmethod
    def extras(cls, hook: str) -> list[str]:
        return list(inspect.signature(getattr(cls, hook)).parameters)[1 + HOOKS[hook][0] :]

    def acts_at(self, site: Site) -> bool:
        """Whether `normalize` or `at_site` is called there."""
        return True

    def in_words(self, sites: Sequence[Site]) -> str:
        """What to build in another library, for a model with these sites."""
        return repr(self)

    def check(self, task: Task) -> None:
        """Raise `InputError` if this method cannot act on the task. Overrides call this one too."""
        name = type(self).__name__
        if not any(self.has(hook) for hook in HOOKS if not hook.endswith("_state")):
            raise InputError(f"{name} would do nothing: it has no hook that acts on training.")
        if self.has("update_state") and not self.has("init_state"):
            raise InputError(f"{name} has update_state, and so needs init_state.")
        if self.needs_images and len(task.shape) != 3:
            raise InputError(f"{name} needs images, and the data are feature vectors.")
        for required in self.requires:
            if not any(isinstance(method, required) for method in task.regularizers):
                raise InputError(f"{name} needs {required.__name__} in the same arm.")


class SiteRegularizer(Regularizer):
    """A method for the sites that suit it, or for those that `sites` names.

    A name is a layer's (`"conv1"`, for its site of this method's `kind`), a site's
    (`"conv1:preactivation"`, `"input"`), or a pattern of either (`"conv*"`).
    """

    kind: ClassVar[Kind] = "output"
    needs: ClassVar[str] = "output sites"
    _: dataclasses.KW_ONLY
    sites: tuple[str, ...] | str | None = None

    def suits(self, site: Site) -> bool:
        """Whether the method goes there when `sites` is not given."""
        return site.kind == self.kind

    def patterns(self) -> Iterable[str] | None:
        return (self.sites,) if isinstance(self.sites, str) else self.sites

    def matches(self, pattern: str, site: Site) -> bool:
        kind = "output" if self.kind == "input" else self.kind
        whole = pattern if ":" in pattern or pattern == "input" else f"{pattern}:{kind}"
        return fnmatchcase(site.id, whole)

    def acts_at(self, site: Site) -> bool:
        patterns = self.patterns()
        return (
            self.suits(site) if patterns is None else any(self.matches(p, site) for p in patterns)
        )

    def in_words(self, sites: Sequence[Site]) -> str:
        return f"{self!r}, {placed(dict.fromkeys(filter(self.acts_at, sites), ''))}"

    def check(self, task: Task) -> None:
        super().check(task)
        for pattern in self.patterns() or ():
            if not any(self.matches(pattern, site) for site in task.sites):
                names = [s.name if s.kind == self.kind else s.id for s in task.sites]
                raise unknown("site", pattern, names)
        if not any(map(self.acts_at, task.sites)):
            raise InputError(
                f"{type(self).__name__} needs {self.needs}, and this model has none. "
                "Name others with sites=, or mark some in the model with rx.site."
            )


def placed(sites: Mapping[Site, str]) -> str:
    """`after conv1 (0.1), dense1 (0.5)`, for sites with a remark each."""
    names: dict[Kind, list[str]] = {}
    for site, remark in sites.items():
        names.setdefault(site.kind, []).append(site.name + f" ({remark})" * bool(remark))
    return "; ".join(_PLACES[kind].format(", ".join(own)) for kind, own in names.items())


def in_order(regularizers: Iterable[Regularizer]) -> dict[str, Regularizer]:
    """Regularizers in the order that their hooks run, by the names of their random streams."""
    named: dict[str, Regularizer] = {}
    for method in sorted(regularizers, key=lambda m: (m.order, m.method_name(), repr(m))):
        name = method.method_name()
        repeats = sum(other.method_name() == name for other in named.values())
        named[f"{name}#{repeats + 1}" if repeats else name] = method
    return named
