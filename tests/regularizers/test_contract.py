import jax
import numpy as np
import pytest
import tiny

import regulax as rx
from regulax.regularizers.catalogue import catalogue

# It acts only on an architecture with a normalization of its own; test_normalization.py has that.
METHODS = {name: cls for name, cls in catalogue().items() if cls is not rx.NoNormalization}


@pytest.mark.parametrize("name", METHODS)
def test_every_method_keeps_the_contract(name):
    rx.testing.check(METHODS[name])


@pytest.mark.parametrize("name", catalogue())
def test_every_method_has_a_card_and_valid_ranges(name):
    cls = catalogue()[name]
    assert "Formula: " in cls.__doc__ and "Paper: " in cls.__doc__
    assert type(cls.tuned()) is getattr(rx, cls.__name__)


class Idle(rx.Regularizer):
    def on_update(self, params):
        return params


class Unseeded(rx.Regularizer):
    def on_batch(self, batch):
        return batch._replace(inputs=batch.inputs + np.random.default_rng().random())


class NeverNeutral(rx.Regularizer):
    amount: float = rx.hyper(0.1, neutral=0.0)

    def on_update(self, params):
        return jax.tree.map(lambda w: w * (0.99 - self.amount), params)


class Exploding(rx.Regularizer):
    def on_update(self, params):
        return jax.tree.map(lambda w: w * np.inf, params)


class Meddling(rx.L2):
    def init_state(self, params):
        params["logits"]["kernel"] *= 2


class Redrawing(rx.L2):
    def objective(self, forward, params, batch):
        return forward(params, batch, draw=1)


class AlwaysTraining(rx.Normalization):
    def normalize(self, x, site, training):
        return x - x.mean(0)


class Mismatched(rx.ManifoldMixup):
    def on_batch(self, batch, key):
        return super().on_batch(batch, key)


@pytest.mark.parametrize(
    ("cls", "message"),
    [
        (Idle, "changes nothing"),
        (Unseeded, "each time"),
        (NeverNeutral, "neutral"),
        (Exploding, "diverge"),
        (Meddling, "initial weights"),
        (Redrawing, "random draws of another"),
        (AlwaysTraining, "rest of its batch"),
        (Mismatched, "mixes targets otherwise"),
    ],
)
def test_the_contract_catches_a_faulty_method(cls, message):
    with pytest.raises(AssertionError, match=message):
        rx.testing.check(cls)


def test_the_contract_takes_a_users_model():
    rx.testing.check(rx.ManifoldMixup(sites="dense2"), rx.models.MLP((4, 4)), shape=(5,))
    with pytest.raises(AssertionError, match="residual branches"):
        rx.testing.check(rx.StochasticDepth, tiny.MODEL)


class Passive(rx.Regularizer):
    def init_state(self, params): ...


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (rx.Flip(), "needs images"),
        (rx.StochasticDepth(), "residual branches"),
        (rx.ChannelDropout(), "feature maps"),
        (rx.DropBlock(sites="dense1"), "feature maps"),
        ((rx.BatchNorm(), rx.LayerNorm()), "both normalize dense1"),
        (rx.GhostBatchNorm(size=5), "does not divide"),
        (rx.NoNormalization(), "no normalization to remove"),
        (rx.MCDropout(), "needs Dropout"),
        (rx.ReestimateStatistics(), "needs BatchNorm"),
        ((rx.EMA(), rx.SWA()), "one average"),
        (rx.L2(layers="dense9"), "no layer 'dense9'"),
        (rx.WeightDecay(layers=["dense1", "conv1"]), "no layer 'conv1'"),
        (rx.Dropout(rate={"dense9": 0.5}), "no site 'dense9'"),
        (rx.Dropout(rate={"dense1": 0.5, "dense*": 0.1}), "two rates"),
        (rx.Dropout(sites="input"), "suggests no dropout rate"),
        (rx.Arm(rx.EarlyStopping(), data={"validation": 0}), "validation=0"),
        (Passive(), "no hook that acts"),
    ],
)
def test_a_method_that_cannot_act_is_refused_before_training(methods, message, tmp_path):
    with pytest.raises(rx.InputError, match=message):
        tiny.run(tiny.study({"arm": methods}), tmp_path / "out")
    assert not (tmp_path / "out").exists()
