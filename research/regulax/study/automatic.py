"""The study that `regulax ablate` writes for a data set."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from regulax import models
from regulax.data import DEFAULT_MAX_SIDE, Data, Dataset, load, split
from regulax.data.splits import suits_folds
from regulax.errors import InputError, unknown
from regulax.regularizers.catalogue import by_name
from regulax.regularizers.normalization import default_of
from regulax.study.arms import Arm, add_one, factorial, leave_one_out
from regulax.study.study import Study
from regulax.training.optimization import Adam, Constant, Training, WarmupCosine

# Each model, and the most pixels that it is given along a side unless the user names a size.
MODELS: dict[str, tuple[Callable[[], Any], int]] = {
    "mlp": (models.MLP, 32),
    "cnn": (models.CNN, DEFAULT_MAX_SIDE),
    "scene-cnn": (models.SceneCNN, 28),
    "fruit-cnn": (models.FruitCNN, 20),
    "toy-mlp": (models.ToyMLP, 32),
    "resnet18": (models.ResNet18, 32),
    "preact-resnet18": (lambda: models.ResNet18(preactivation=True), 32),
    "resnet20": (models.ResNet20, 32),
    "wide-resnet": (models.WideResNet, 32),
    "vit": (models.ViT, 32),
}
DESIGNS = {"add-one": add_one, "leave-one-out": leave_one_out, "factorial": factorial}
_FOR_IMAGES = "dropout batch_norm l2 weight_decay early_stopping label_smoothing flip affine"
_FOR_FEATURES = "dropout batch_norm l1 l2 weight_decay early_stopping label_smoothing input_noise"
_FACTORS = ("dropout", "batch_norm", "weight_decay", "affine", "early_stopping")
_STEPS, _EPOCHS, _LARGE = 1500, (10, 60), 10_000


def ablation(
    data: Data,
    *,
    methods: Sequence[str] | None = None,
    design: str = "add-one",
    model: str | None = None,
    trials: int = 8,
    refit: bool = False,
    folds: int = 0,
    progress: bool = False,
) -> Study:
    """A model, methods and a length of training that fit the data. With trials, all are tuned.

    Small data without a test split gets that many `folds`, if its classes and groups allow.
    """
    if design not in DESIGNS:
        raise unknown("design", design, DESIGNS)
    spellings = {n.replace("-", ""): n for n in MODELS} | {n.split("-")[0]: n for n in MODELS}
    if model is not None:
        model = spellings.get(model.lower().replace("-", "").replace("_", ""), model)
        if model not in MODELS:
            raise unknown("model", model, MODELS)
    named = None if methods is None else by_name(methods)
    if named == {}:
        raise InputError("Name at least one method. `regulax methods` lists them.")

    dataset = load(data, max_side=MODELS[model or "cnn"][1], progress=progress)
    if dataset.is_image and data.image_size is None:
        data = dataclasses.replace(data, image_size=dataset.shape[:2])  # type: ignore[arg-type]
    if suits_folds(dataset, data, folds):
        data = dataclasses.replace(data, folds=folds)
    network = MODELS[model or ("cnn" if dataset.is_image else "mlp")][0]()
    classes = named or by_name(_fitting_methods(dataset, network, design, refit))
    if (brought := type(default_of(network))) in classes.values():
        raise InputError(f"{model} has {brought.__name__} already: try no_normalization instead.")
    chosen: dict[str, Any] = {
        name: cls.tuned() if trials else cls() for name, cls in classes.items()
    }

    examples = len(split(dataset, data, 0).train)
    batch = 128 if examples > _LARGE else 32
    epochs = min(max(round(_STEPS / -(-examples // batch)), _EPOCHS[0]), _EPOCHS[1])
    # A rate that ends near 0 makes the last epoch a steady one to compare, but leaves SWA
    # nothing to average.
    schedule = Constant() if "swa" in chosen else WarmupCosine()
    optimizer = (Adam.tuned if trials else Adam)(schedule=schedule)
    return Study(
        data=data,
        model=network,
        training=Training(optimizer, epochs, batch),
        arms=_arms(chosen, design, network),
        trials=trials,
        recipe=bool(trials) and len(chosen) > 1,
    )


def _arms(chosen: dict[str, Any], design: str, model: Any) -> dict[str, Arm]:
    """What a method builds on goes into the base, unless it is a method of the study itself."""
    brought = type(default_of(model))
    required = {
        cls.method_name(): cls for m in chosen.values() for cls in m.requires if cls is not brought
    }
    base = [cls() for name, cls in required.items() if name not in chosen]
    arms = DESIGNS[design](base=base, **chosen)
    for name, method in chosen.items() if design == "add-one" else ():
        if others := [cls.method_name() for cls in method.requires if cls.method_name() in chosen]:
            arms["+".join([*others, name])] = arms.pop(name) + Arm(tuple(chosen[n] for n in others))
    return arms


def _fitting_methods(dataset: Dataset, model: Any, design: str, refit: bool) -> list[str]:
    names = (_FOR_IMAGES if dataset.is_image else _FOR_FEATURES).split()
    if refit:  # it leaves no validation data to stop on
        names.remove("early_stopping")
    if design == "factorial":  # 16 arms, where eight methods would give 256
        names = [name for name in _FACTORS if name in names][:4]
    if default_of(model):  # a residual net, which is normalized already
        names[names.index("batch_norm")] = "stochastic_depth"
    return names
