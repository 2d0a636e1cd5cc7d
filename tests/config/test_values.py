import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given, strategies as st

import regulax as rx
from regulax.config.ranges import fixed


class Mixed(rx.Regularizer):
    strength: float = 1.0
    count: int = 2
    mode: str = "a"

    def penalty(self, params):
        return self.strength


def test_a_subclass_is_a_frozen_pytree_of_its_floats():
    assert jax.tree.leaves(Mixed(strength=3)) == [3.0]
    assert jax.tree.structure(Mixed(0.1)) == jax.tree.structure(Mixed(0.2))
    assert jax.tree.structure(Mixed(count=3)) != jax.tree.structure(Mixed())
    with pytest.raises(dataclasses.FrozenInstanceError):
        Mixed().strength = 2.0


def test_unflattening_checks_nothing():
    scaled = jax.tree.map(lambda rate: 10 * rate, rx.Dropout({"a": 0.5}))
    assert scaled.rate == {"a": 5.0}
    assert jax.jit(lambda method: method.rate)(rx.Dropout(0.25)) == 0.25


@pytest.mark.parametrize(
    "build",
    [
        lambda: rx.Dropout(rate=1.5),
        lambda: rx.Dropout(rate=-0.5),
        lambda: rx.Dropout(rate=1),
        lambda: rx.Dropout(rate=float("nan")),
        lambda: rx.Dropout(rate={"dense1": 2}),
        lambda: rx.Dropout(rate=rx.Uniform(0.5, 1.5)),
        lambda: rx.Dropout(rate={"dense1": rx.Uniform(0.5, 1.5)}),
        lambda: rx.Dropout(rate=rx.Choice(0.1, 7, 0.2)),
        lambda: rx.EarlyStopping(patience=-1),
        lambda: rx.EarlyStopping(patience=2.5),
        lambda: rx.EarlyStopping(monitor="test_loss"),
        lambda: rx.L2(float("inf")),
        lambda: rx.Affine(fill="mirror"),
        lambda: rx.Flip(horizontal=False),
        lambda: rx.SGD(nesterov=True),
        lambda: rx.Training(epochs=0),
        lambda: rx.Training(optimizer="adam"),
        lambda: rx.LogUniform(0, 1),
        lambda: rx.Uniform(2, 1),
        lambda: rx.Choice(),
        lambda: rx.Dropout(p=0.5),
    ],
)
def test_bad_values_are_refused_in_one_line(build):
    with pytest.raises(rx.InputError, match=r"\A[^\n]+\Z"):
        build()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"penalty": jax.jit(lambda self, params: 0)}, "no decorator"),
        ({"on_updates": lambda self, params: params}, "Did you mean 'on_update'"),
        ({"strength": 0.1}, "needs a type annotation"),
    ],
)
def test_a_subclass_is_never_silently_ignored_in_part(members, message):
    with pytest.raises(rx.InputError, match=message):
        type("Wrong", (rx.L2,), members)


def test_a_hook_cannot_name_an_unknown_extra():
    with pytest.raises(rx.InputError, match="Did you mean 'total_steps'"):

        class Wrong(rx.Regularizer):
            def penalty(self, params, totl_steps): ...


@pytest.mark.parametrize(
    "value",
    [
        rx.Dropout({"a'b": 0.25}),
        rx.L2(np.float64(0.5), layers=["dense1"], biases=True),
        rx.Training(rx.SGD(rx.LogUniform(0.01, 1), 0.9, schedule=rx.StepDecay((3, 5)))),
        rx.Affine.tuned(),
    ],
)
def test_a_repr_builds_the_same_value(value):
    assert eval(repr(value), {name: getattr(rx, name) for name in rx.__all__}) == value


@pytest.mark.parametrize(
    ("ranged", "untuned"),
    [
        (rx.L2(rx.LogUniform(1e-5, 1e-1)), rx.L2()),
        (rx.L2(rx.LogUniform(1, 100)), rx.L2(10.0)),
        (rx.Dropout(rx.Uniform(0.1, 0.3)), rx.Dropout(0.2)),
        (rx.EarlyStopping(patience=rx.Uniform(20, 41)), rx.EarlyStopping(patience=30)),
    ],
)
def test_an_untuned_range_gives_the_default_or_else_its_centre(ranged, untuned):
    assert fixed(ranged, {}) == untuned


@given(st.floats(1e-8, 1e3), st.floats(1.001, 1e4), st.floats(0, 1))
def test_a_draw_lies_in_its_range(low, ratio, position):
    for kind in (rx.Uniform, rx.LogUniform):
        assert kind(low, low * ratio).at(position) in kind(low, low * ratio)
