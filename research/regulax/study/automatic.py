"""The study that `regulax ablate` writes for a data set."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from regulax import models
from regulax.config.ranges import LogUniform
from regulax.data import DEFAULT_MAX_SIDE, Data, Dataset, load, median_size, split
from regulax.data.splits import suits_folds
from regulax.errors import InputError, unknown
from regulax.models import published
from regulax.models.sites import Site
from regulax.regularizers.base import Regularizer, Task
from regulax.regularizers.catalogue import by_name
from regulax.regularizers.fine_tuning import L2SP
from regulax.regularizers.normalization import default_of
from regulax.study.arms import Arm, add_one, factorial, leave_one_out
from regulax.study.study import Study
from regulax.training.optimization import Adam, Constant, Training, WarmupCosine
from regulax.training.run import history_columns
from regulax.training.tasks import is_uneven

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
    "resnet50": (models.ResNet50, 224),
    "wide-resnet": (models.WideResNet, 32),
    "vit": (models.ViT, 32),
}
DESIGNS = {"add-one": add_one, "leave-one-out": leave_one_out, "factorial": factorial}
_PHOTO_MODEL, _SMALLEST_PHOTO = "dinov2-small", 64
_PATCHES, _PIXELS = 12, 224  # along a side of a square image: for transformers, and for ResNets
_FOR_IMAGES = "dropout batch_norm l2 weight_decay early_stopping label_smoothing flip affine"
_FOR_FEATURES = "dropout batch_norm l1 l2 weight_decay early_stopping label_smoothing input_noise"
_FOR_HEAD = "dropout l2 early_learning flip crop_bank"
_FOR_TUNING = "l2_sp layer_decay probe_first wise_ft mixout lora dropout flip"
_FACTORS = ("dropout", "batch_norm", "weight_decay", "affine", "early_stopping")
_MOST_CROPPED = 500  # images; with flips, the bank of crops takes each through the stem six times
_STEPS, _EPOCHS, _LARGE = 1500, (10, 60), 10_000
_TABLE_WIDTHS, _TABLE_BATCHES, _TABLE_EPOCHS = (128, 128), (32, 64, 128, 256, 512, 1024), (3, 60)
_TUNING_STEPS, _TUNING_EPOCHS, _TUNING_RATES = 300, (3, 20), LogUniform(1e-5, 3e-4)
# With wrong labels, a head does best at rates so low that it cannot learn them.
_HEAD_RATES = LogUniform(2e-5, 2e-3).opened()


def ablation(
    data: Data,
    *,
    methods: Sequence[str] | None = None,
    design: str = "add-one",
    model: str | None = None,
    train: str | int | None = None,
    pretrained: bool = True,
    trials: int = 8,
    refit: bool = False,
    folds: int = 0,
    progress: bool = False,
) -> Study:
    """A model, methods and a length of training that fit the data. With trials, all are tuned.

    Small data without a test split gets that many `folds`, if its classes and groups allow. Photos
    get a `pretrained` model, unless the other arguments ask for what only training anew can do.
    """
    if design not in DESIGNS:
        raise unknown("design", design, DESIGNS)
    named = None if methods is None else by_name(methods)
    if named == {}:
        raise InputError("Name at least one method. `regulax methods` lists them.")
    if model is None and (train is not None or (pretrained and _suits_head(data, named, progress))):
        model = _PHOTO_MODEL
    network, data = _model_and_size(data, model, train, progress)
    if isinstance(network, models.Pretrained) and network.train == "head":
        for name in (n for n, cls in (named or {}).items() if cls.__module__ == L2SP.__module__):
            raise InputError(
                f"{name} acts on the layers below the head, which are frozen. Pass --train with "
                "the number of blocks to fine-tune, such as --train 2."
            )
    dataset = load(data, progress=progress)
    if not data.folds and suits_folds(dataset, data, folds):
        data = dataclasses.replace(data, folds=folds)
    classes = named or by_name(_fitting_methods(dataset, data, network, design, refit))
    if (brought := type(default_of(network))) in classes.values():
        raise InputError(f"{model} has {brought.__name__} already: try no_normalization instead.")
    chosen: dict[str, Any] = {
        name: cls.tuned() if trials else cls() for name, cls in classes.items()
    }

    examples = len(labels := split(dataset, data, 0).train.labels)
    batch, is_tuning = 128 if examples > _LARGE else 32, train not in (None, "head")
    steps, (fewest, most) = (_TUNING_STEPS, _TUNING_EPOCHS) if is_tuning else (_STEPS, _EPOCHS)
    if dataset.columns:  # about a hundred steps make an epoch
        batch = next((size for size in _TABLE_BATCHES if examples <= 128 * size), 1024)
        fewest, most = _TABLE_EPOCHS
    epochs = min(max(round(steps / -(-examples // batch)), fewest), most)
    # A rate that ends near 0 makes the last epoch a steady one to compare, but leaves SWA
    # nothing to average.
    fields: dict[str, Any] = {"schedule": Constant() if "swa" in chosen else WarmupCosine()}
    if is_tuning:
        fields["learning_rate"] = _TUNING_RATES.opened() if trials else _TUNING_RATES.at(0.5)
    elif isinstance(network, models.Pretrained) and trials:
        fields["learning_rate"] = _HEAD_RATES
        # Its values matter less than the examples that were held out to choose them.
        # But a stopping rule needs those, and so does the decision rule for uneven classes.
        is_even = not dataset.classes or not is_uneven(np.unique_counts(labels).counts)
        refit = refit or (is_even and not any(own.has("stopping") for own in chosen.values()))
    return Study(
        data=data,
        model=network,
        training=Training((Adam.tuned if trials else Adam)(**fields), epochs, batch),
        arms=_arms(chosen, design, network),
        trials=trials,
        refit=refit,
        recipe=bool(trials) and len(chosen) > 1,
    )


def _suits_head(data: Data, named: dict[str, type[Regularizer]] | None, progress: bool) -> bool:
    """Whether the data are photos, and every named method can act on a cached stem's outputs."""
    if data.image_size or data.color == "bands":
        return False
    if min(median_size(data, progress) or (0,)) < _SMALLEST_PHOTO:
        return False
    features = Site("features", "output", (1,), dropout=0.3, learned=False)
    sites = Site("input", "input", (1,), learned=False), features
    for named_class in (named or {}).values():
        methods = tuple(cls() for cls in (named_class, *named_class.requires))
        for method in methods:
            if method.has("on_batch") and method.views() is None:
                return False
            try:
                if not method.views():
                    method.check(Task((1,), 2, 32, sites, methods, history_columns()))
            except InputError:
                return False
    is_array = not isinstance(data.source, str) or data.source.lower().endswith(".npz")
    return not is_array or load(data, max_side=DEFAULT_MAX_SIDE).shape[-1] in (1, 3)


def _model_and_size(
    data: Data, model: str | None, train: str | int | None, progress: bool
) -> tuple[Any, Data]:
    """The model, and the data at the size of image that suits it, unless it names one."""
    spellings = {n.replace("-", ""): n for n in MODELS} | {n.split("-")[0]: n for n in MODELS}
    if model and (known := spellings.get(model.lower().replace("-", "").replace("_", ""))):
        published.refuse_namesake(model)
        model = known
    if model is None or model in MODELS:
        if train is not None:
            raise InputError(f"--train is for pretrained models, and {model} starts from scratch.")
        dataset = load(data, max_side=MODELS[model or "cnn"][1], progress=progress)
        network = MODELS[model or ("cnn" if dataset.is_image else "mlp")][0]()
        if dataset.columns and isinstance(network, models.MLP):
            network = models.MLP(_TABLE_WIDTHS)
        size: Any = dataset.shape[:2] if dataset.is_image else None
    elif not published.is_source(model):
        raise unknown("model", model, [*MODELS, *published.SHORT_NAMES])
    elif (original := median_size(data, progress)) is None:
        raise InputError(f"{model} needs images, and the data are feature vectors or a table.")
    else:
        network = models.Pretrained(model, "head" if train is None else train)  # type: ignore[arg-type]
        patch = (network.pinned().architecture or {}).get("patch")
        side, step = (_PATCHES * patch, patch) if patch else (_PIXELS, 32)
        # The shape stays, and the area is the square's.
        ratio = math.sqrt(original[0] / original[1])
        size = tuple(step * max(1, round(side * factor / step)) for factor in (ratio, 1 / ratio))
    return network, dataclasses.replace(data, image_size=data.image_size or size)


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


def _fitting_methods(
    dataset: Dataset, data: Data, model: Any, design: str, refit: bool
) -> list[str]:
    if isinstance(model, models.Pretrained):
        usual = by_name((_FOR_HEAD if model.train == "head" else _FOR_TUNING).split())
        names = [name for name, cls in usual.items() if dataset.classes or not cls.needs_classes]
        viewed = len(dataset.labels) if data.folds else dataset.untested
        names = [name for name in names if name != "crop_bank" or viewed <= _MOST_CROPPED]
        if design != "add-one" and "lora" in names:  # it cannot share an arm with the others
            names.remove("lora")
        return names[:4] if design == "factorial" else names
    names = (_FOR_IMAGES if dataset.is_image else _FOR_FEATURES).split()
    if not dataset.classes:  # its nearest kin
        names[names.index("label_smoothing")] = "mixup"
    if refit:  # it leaves no validation data to stop on
        names.remove("early_stopping")
    if design == "factorial":  # 16 arms, where eight methods would give 256
        names = [name for name in _FACTORS if name in names][:4]
    if default_of(model):  # a residual net, which is normalized already
        names[names.index("batch_norm")] = "stochastic_depth"
    return names
