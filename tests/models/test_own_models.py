"""A user's own model is computed as it was written, or refused before training."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tiny

import regulax as rx

X, Y = tiny.blobs(96)
X = X.astype("f4")
PLACES = np.arange(16)


def steps_of(model, *methods, x=X, **training):
    return rx.Steps(model, methods, x, Y, tiny.training(**training))


def trained(steps, count=12):
    state = steps.init()
    for step in range(count):
        state, log = steps.step(state, (PLACES + 16 * step) % 96)
    return state, log


def layers(x, training):
    x = nn.BatchNorm(use_running_average=not training)(nn.Dense(8)(x))
    return nn.Dense(3)(nn.Dropout(0.5, deterministic=not training)(nn.relu(x)))


class Usual(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        return layers(x, train)


class IsTraining(nn.Module):
    @nn.compact
    def __call__(self, x, *, is_training=True):
        return layers(x, is_training)


class Field(nn.Module):
    deterministic: bool = False

    @nn.compact
    def __call__(self, x):
        return layers(x, not self.deterministic)


class Keywords(nn.Module):
    default: bool

    @nn.compact
    def __call__(self, x, **kwargs):
        return layers(x, kwargs.get("learning", self.default))


class Centred(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(3, kernel_init=nn.initializers.zeros)(x - x.mean(0))


@pytest.mark.parametrize("model", [IsTraining(), Field()])
def test_every_usual_flag_gives_the_same_run(model):
    found = []
    for steps in (steps_of(model), steps_of(Usual())):
        found.append(steps.logits(steps.weights(trained(steps)[0]), X))
    tiny.assert_close(*found, 0)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Keywords(True), "is random"),
        (Keywords(False), "stays in evaluation mode"),
        (Centred(), "depends on the rest of its batch"),
    ],
)
def test_a_model_in_the_wrong_mode_is_refused(model, message, tmp_path):
    with pytest.raises(rx.InputError, match=message):
        tiny.run(tiny.study(model=model), tmp_path)


def test_own_batch_norm_gets_statistics_for_averaged_weights():
    steps = steps_of(Usual(), rx.EMA(), rx.ReestimateStatistics(), batch_size=96)
    params, stats = steps.weights(trained(steps)[0])
    hidden = (X - X.mean(0)) / X.std(0) @ params["Dense_0"]["kernel"] + params["Dense_0"]["bias"]
    tiny.assert_close(stats["BatchNorm_0"], {"mean": hidden.mean(0), "var": hidden.var(0)}, 1e-4)


def test_mc_dropout_samples_own_dropout_and_no_other_noise():
    def logits(model, *methods):
        steps = steps_of(model, *methods)
        return jax.nn.log_softmax(steps.logits(steps.weights(steps.init()), X))

    assert abs(logits(Usual(), rx.MCDropout()) - logits(Usual())).max() > 0.05
    noisy = logits(tiny.MODEL, rx.Dropout(0.0), rx.InputNoise(1.0), rx.MCDropout())
    tiny.assert_close(noisy, logits(tiny.MODEL))


class Block(nn.Module):
    @nn.compact
    def __call__(self, x, _=None):
        return rx.site(x, "hidden"), None


class Repeated(nn.Module):
    how: str

    @nn.compact
    def __call__(self, x):
        x = nn.Dense(400)(x) * 0 + 1
        if self.how == "scan":
            x = nn.scan(Block, split_rngs={"params": False}, length=2)()(x, None)[0]
        else:
            block = {"twice": Block, "remat": nn.remat(Block), "jit": nn.jit(Block)}[self.how]()
            x = block(block(x)[0])[0]
        return nn.Dense(3)(rx.site(x, "last", dropout=None))


class Kept(rx.Regularizer):
    def to_log(self, params, output):
        return {"share": (output.activations["last:output"] > 0).mean()}


@pytest.mark.parametrize("how", ["twice", "remat"])
def test_a_module_that_is_called_twice_gets_two_masks(how):
    log = trained(steps_of(Repeated(how), rx.Dropout(0.5), Kept()), 1)[1]
    assert log.scalars["kept/share"] == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("how", ["scan", "jit"])
def test_noise_that_one_trace_would_fix_is_refused(how):
    with pytest.raises(rx.InputError, match=f"lies under a {how}"):
        steps_of(Repeated(how), rx.Dropout())


class Tokens(nn.Module):
    cast: bool = True

    @nn.compact
    def __call__(self, x):
        return nn.Dense(3)(nn.Embed(30, 4)(x.astype(int) if self.cast else x).mean(1))


def test_ids_reach_an_embedding_as_they_are():
    ids = 10 * Y[:, None] + np.random.default_rng(0).integers(0, 10, (96, 5))
    for model, methods, how, message in (
        (Tokens(), (), "dataset", "standardizing"),
        (Tokens(False), (), "none", "needs integers"),
        (Tokens(), (rx.Mixup(),), "none", "mixup would change"),
    ):
        with pytest.raises(rx.InputError, match=message):
            steps_of(model, *methods, x=ids, standardize=how)
    steps = steps_of(Tokens(), rx.LabelSmoothing(), x=ids, standardize="none")
    assert (steps.logits(steps.weights(trained(steps, 30)[0]), ids).argmax(1) == Y).mean() > 0.95


class Halved(rx.Regularizer):
    def normalize(self, x, site, training):
        return x / 2


@pytest.mark.parametrize(
    ("method", "count"),
    [(Halved(), 19), (rx.LayerNorm(sites="block1/*"), 17), (rx.LayerNorm(), 0)],
)
def test_a_resnet_keeps_its_batch_norm_wherever_no_other_goes(method, count):
    steps = steps_of(rx.models.ResNet20(), method, x=np.zeros((96, 4, 4, 3)))
    assert len(jax.tree.leaves(steps.program.state.batch_stats)) == 3 * count


def test_max_norm_bounds_each_unit_of_each_head():
    layer = nn.MultiHeadDotProductAttention(2, kernel_init=nn.initializers.normal(5))
    params = rx.MaxNorm(1.0).on_update(layer.init(jax.random.key(0), jnp.ones((1, 3, 8)))["params"])
    np.testing.assert_allclose(jnp.linalg.norm(params["query"]["kernel"], axis=0), 1, 1e-5)
    np.testing.assert_allclose(jnp.linalg.norm(params["out"]["kernel"], axis=(0, 1)), 1, 1e-5)


def test_a_vits_token_and_positions_are_no_norms():
    model = rx.models.ViT(width=6, depth=1)
    params = steps_of(model, x=np.zeros((96, 4, 4, 3))).program.state.params
    mask = rx.WeightDecay(norms=True).mask(params)
    assert not mask["token"] and not mask["positions"]
    assert all(jax.tree.leaves(mask["last_preactivation"]))


@pytest.fixture
def nnx():
    try:
        from flax import nnx
    except Exception:  # it fails in several ways on a JAX that is newer than Flax
        pytest.skip("NNX does not import with this JAX")
    return nnx


@pytest.fixture
def net(nnx):
    class Layer(nnx.Module):
        def __init__(self, inputs, width, rngs):
            self.linear, self.norm = (
                nnx.Linear(inputs, width, rngs=rngs),
                nnx.BatchNorm(width, momentum=0.5, rngs=rngs),
            )
            self.dropout = nnx.Dropout(0.2, rngs=rngs)

        def __call__(self, x):
            return rx.site(self.dropout(nnx.relu(self.norm(self.linear(x)))), "hidden")

    class Net(nnx.Module):
        def __init__(self, width=8, classes=3, *, rngs):
            self.body = nnx.Sequential(Layer(4, width, rngs), Layer(width, width, rngs))
            self.head = nnx.Linear(width, classes, rngs=rngs)

        def __call__(self, x):
            return self.head(self.body(x))

    return Net


@pytest.mark.usefixtures("no_figures")
def test_a_study_takes_an_nnx_model(net, tmp_path):
    arms = rx.add_one(drop=rx.Dropout(sites="hidden_2"), ema=rx.EMA(), l2=rx.L2(layers="head"))
    study = tiny.study(arms, model=functools.partial(net, 16), training=tiny.training(epochs=8))
    results = tiny.run(study, tmp_path, keep="best")
    assert results.table.train_accuracy.min() > 0.7
    assert results.runs.test_loss.nunique() == 8
    classifier, (x, y) = rx.load(tmp_path, "ema", study=study), tiny.blobs(31, seed=1)
    expected = results.record("ema", classifier.seed).test.accuracy
    assert (classifier.predict(x) == y.astype(str)).mean() == expected


def test_nnx_computes_what_it_does_by_itself(net, nnx):
    steps = steps_of(nnx.bridge.to_linen(net, 8), standardize="none")
    weights, own = steps.weights(trained(steps)[0]), net(8, rngs=nnx.Rngs(0))
    for kind, tree in zip((nnx.Param, nnx.BatchStat), weights, strict=True):
        state = nnx.state(own, kind)
        nnx.replace_by_pure_dict(state, tree)
        nnx.update(own, state)
    own.eval()
    assert abs(own.body.layers[0].norm.mean[...]).max() > 0.01
    tiny.assert_close(steps.logits(weights, X), own(X))
    with pytest.raises(rx.InputError, match="all seeds would start alike"):
        steps_of(own)


class Written(nn.Module):
    """A model whose body is a function of its input and mode."""

    body: object

    @nn.compact
    def __call__(self, x, train):
        return nn.Dense(3)(self.body(x, train).reshape(len(x), -1))


def attention(x, train):
    return nn.MultiHeadDotProductAttention(2, dropout_rate=0.5, deterministic=True)(x[:, None])


@pytest.mark.parametrize(
    ("body", "methods", "message"),
    [
        (attention, (), "own dropout stays"),
        (lambda x, train: 1.0 * (x[..., None] == jnp.arange(9)), (), "whole numbers"),
        (lambda x, train: nn.remat(Tokens)()(x), (), "whole numbers"),
        (lambda x, train: nn.Dropout(0.5)(x, False) if train else x, [rx.MCDropout()], "switch on"),
        (lambda x, train: x + rx.site(x, "a"), [rx.ManifoldMixup(sites="a")], "shortcut"),
    ],
)
def test_other_forms_of_those_faults(body, methods, message):
    with pytest.raises(rx.InputError, match=message):
        steps_of(Written(body), *methods)


def test_one_frozen_batch_norm_beside_another_is_as_written():
    def body(x, train):
        return nn.BatchNorm(not train)(nn.BatchNorm(True)(x))

    stats = trained(steps_of(Written(body)))[0].batch_stats
    assert [bool((own["var"] == 1).all()) for own in stats.values()].count(True) == 1


def test_manifold_mixup_blends_a_resnet_between_its_blocks():
    steps = steps_of(rx.models.ResNet20(), x=np.zeros((96, 4, 4, 3)))
    found = [
        site.name
        for site in steps.program.blueprint.anatomy.sites
        if rx.ManifoldMixup().acts_at(site)
    ]
    assert found == ["input", *(f"block{n}/sum" for n in range(1, 10)), "pooled"]
    mixed = steps_of(rx.models.ResNet20(), rx.ManifoldMixup(), x=np.zeros((96, 4, 4, 3))).program
    assert mixed.step.eval_shape(*mixed.step_arguments)[1].objective.shape == ()


def test_an_nnx_layer_that_never_trains_is_refused(nnx):
    class Net(nnx.Module):
        def __init__(self, rngs):
            self.head, self.dropout = nnx.Linear(4, 3, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)

        def __call__(self, x, is_eval=True):
            return self.head(self.dropout(x, deterministic=is_eval))

    with pytest.raises(rx.InputError, match="own dropout stays"):
        steps_of(Net)
