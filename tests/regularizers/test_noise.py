import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tiny
from scipy import ndimage
from scipy.special import softmax

import regulax as rx
from regulax.regularizers.hooks import GENERATOR

KEY = jax.random.key(0, impl=GENERATOR)
ONES = jnp.ones((64, 15, 15, 7))
SITE = rx.Site("conv1", "output", ONES.shape[1:], dropout=0.25)


@pytest.mark.parametrize(("rate", "expected"), [(None, 0.25), (0.8, 0.8), ({"conv*": 0.1}, 0.1)])
def test_dropout_drops_at_its_rate_and_scales_the_rest(rate, expected):
    out = np.asarray(rx.Dropout(rate).at_site(ONES, SITE, KEY))
    np.testing.assert_allclose(np.unique(out), [0, 1 / (1 - expected)], rtol=1e-6)
    assert (out == 0).mean() == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("strength", [0.0, 0.5, 3.0])
def test_strength_multiplies_the_variance_of_the_noise(strength):
    out = rx.Dropout(strength=strength).at_site(ONES, SITE, KEY)
    assert (out.mean(), out.var()) == pytest.approx((1, strength * 0.25 / 0.75), abs=0.01)


def test_units_that_share_random_bits_are_independent():
    out = np.asarray(rx.Dropout(0.5).at_site(jnp.ones((20_000, 6)), SITE, KEY))
    tiny.assert_close(np.corrcoef(out.T), np.eye(6), 0.03)


@pytest.mark.parametrize(
    ("method", "variance"), [(rx.GaussianDropout(0.2), 0.25), (rx.InputNoise(0.3), 0.09)]
)
def test_gaussian_noise_has_its_variance(method, variance):
    out = method.at_site(ONES, SITE, KEY)
    assert (out.mean(), out.var()) == pytest.approx((1, variance), abs=0.005)


def test_channel_dropout_drops_whole_maps():
    out = np.asarray(rx.ChannelDropout(0.5).at_site(ONES, SITE, KEY))
    assert (out == out[:, :1, :1]).all() and set(out.flat) == {0, 2}
    assert out.mean() == pytest.approx(1, abs=0.15)


def test_dropblock_drops_squares():
    out = np.asarray(rx.DropBlock(0.1, size=3).at_site(ONES, SITE, KEY))
    dropped = out == 0
    assert (ndimage.binary_opening(dropped, np.ones((1, 3, 3, 1))) == dropped).all()
    assert (dropped.mean(), out.mean()) == pytest.approx((0.1, 1), abs=0.012)


def test_stochastic_depth_drops_deeper_branches_more():
    sites = tuple(rx.Site(f"block{n}", "branch", (3,)) for n in range(4))
    for site, rate in zip(sites, (0.1, 0.2, 0.3, 0.4), strict=True):
        out = np.asarray(rx.StochasticDepth(0.4).at_site(jnp.ones((9000, 3)), site, KEY, sites))
        assert (out == out[:, :1]).all()
        assert ((out == 0).mean(), out.mean()) == pytest.approx((rate, 1), abs=0.025)


def test_mc_dropout_averages_probabilities_and_ignores_the_batch():
    x = np.random.default_rng(0).normal(size=(8, 4)) * 3
    hand = tiny.Hand(rx.models.MLP((1,), "tanh"), [rx.Dropout(0.5), rx.MCDropout(4000)], (4,))
    hidden = np.tanh(x @ hand.params["dense1"]["kernel"])
    # With one hidden unit there are only two networks.
    expected = (softmax(2 * hidden @ hand.params["logits"]["kernel"], 1) + 1 / 3) / 2
    tiny.assert_close(np.exp(hand.logits(x)), expected, 0.015)
    tiny.assert_close(hand.logits(x[::-1])[::-1], hand.logits(x))
