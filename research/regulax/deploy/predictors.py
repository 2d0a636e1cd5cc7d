"""`rx.load`: predicting with a final model, or with the weights that a study kept."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax

from regulax import models
from regulax.config.forms import from_form
from regulax.data.encoding import encoding_of
from regulax.data.features import Repair
from regulax.deploy import model_folder
from regulax.deploy.inputs import Reader
from regulax.errors import InputError, unknown
from regulax.places import Where
from regulax.platforms import jit
from regulax.regularizers.base import Weights
from regulax.regularizers.catalogue import catalogue
from regulax.store import arrays
from regulax.store.folder import MANIFEST, Folder
from regulax.store.manifest import ArmEntry, Manifest, SettingEntry
from regulax.study.study import Spec, Study
from regulax.training import evaluation
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.optimization import Training
from regulax.training.tasks import task_for

# The sizes of a batch. Each is compiled, but one photo should not take as long as many.
_IMAGES, _ROWS = (1, 8, 64), (1024,)


class Predictor:
    """One trained run, with the preprocessing that it was trained with. `load` makes one.

    Attributes:
        arm, seed: Which run it is.
        shape: That of one example, as `apply` takes it.
        model, weights: The linen module, and its `params` and `batch_stats`.
        methods: The regularizers that act in evaluation.
        origin: For a final model, what `model.json` says of where it came from. Otherwise None.
    """

    def __init__(
        self, tree: model_folder.Arrays, about: dict[str, Any], arm: str, own: dict[str, Any]
    ) -> None:
        self.weights = Weights(tree["params"], tree.get("batch_stats", {}))
        self.arm = arm
        self.seed: int = about["seed"]
        self.origin: dict[str, Any] | None = about.get("origin")
        ours = [*catalogue().values(), *(getattr(models, name) for name in models.__all__)]
        built_in = {cls.__name__: cls for cls in ours}
        self.model, self.methods = from_form([about["model"], about["methods"]], built_in, own)
        self._about, self._reader, how = about, Reader(about), about["preprocessing"]
        self.shape: tuple[int, ...] = tuple(how["shape"])
        training = Training(standardize=about["standardize"], precision=about["precision"])
        self.classes: tuple[str, ...] = tuple(about["classes"])  # none in a regression
        facts = task_for(self.classes), self.shape, how["dtype"]
        blueprint, leaves = Blueprint.of(self.model, training, self.methods, *facts)
        moments = about["scale"], tree["mean"], tree["deviation"]
        values = RunValues.of(self.seed, 1, 1, *moments, leaves)
        if fitted := about.get("fitted"):
            values = values._replace(fitted=np.float32(fitted))
        if self._reader.columns:
            encoding = encoding_of(self._reader.fitted, self._reader.columns)
            blueprint, values = blueprint.with_encoding(values, encoding)
        if self.origin:  # a final model has any frozen stem with it, and a study's run does not
            values = values._replace(published={"frozen": tree.get("frozen", {})})
        self._blueprint, self._values = blueprint, jax.device_put(blueprint.completed(values))
        self._logits = jit(functools.partial(evaluation.logits, blueprint))

    def apply(self, x: jax.Array | np.ndarray, weights: Weights | None = None) -> jax.Array:
        """Probabilities or values as a pure function, for `jax.jit` and `jax.grad`. ONNX holds it.

        Args:
            x: A batch of examples of `shape`: images as floats from 0 to 1, features as they were
                given, or the `cells` of a table. They are standardized here, but not resized.
            weights: By default its own. Pass them to keep them out of a compiled program, or for
                their gradient.
        """
        if tuple(x.shape[1:]) != self.shape:
            raise InputError(f"x must be a batch of examples of shape {self.shape}, not {x.shape}.")
        if len(self.shape) == 3 and not jnp.issubdtype(x.dtype, jnp.floating):
            raise InputError(f"apply takes pixels as floats from 0 to 1, not as {x.dtype}.")
        x = jnp.asarray(x, jnp.float32)
        if repairs := self._about["preprocessing"].get("repairs"):
            x = _repaired(x, repairs)
        unscaled = self._values._replace(scale=np.float32(1))
        logits = evaluation.logits(self._blueprint, weights or self.weights, unscaled, x)
        return self._blueprint.task.predict(logits)

    def cells(self, frame: pd.DataFrame) -> np.ndarray:
        """A table as the floats that `apply` and `model.onnx` take."""
        if not self._reader.columns:
            raise InputError("This model was not trained on a table.")
        return self._reader.batch(frame)

    def _outputs(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        sizes = _IMAGES if len(self.shape) == 3 else _ROWS
        size = next((own for own in sizes if own >= len(rows)), sizes[-1])
        for first in range(0, len(rows), size):
            batch = rows[np.arange(first, first + size) % len(rows)]
            logits = self._logits(self.weights, self._values, batch)
            yield np.asarray(logits, float)[: len(rows) - first]

    def _listed(self, paths: Iterable[Any], columns: Callable[[np.ndarray], Any]) -> pd.DataFrame:
        places, frames = list[str](), list[pd.DataFrame]()
        for names, rows in self._reader.files(paths):
            places += names
            frames += map(columns, self._outputs(rows))
        if not frames:
            raise InputError("Name at least one image, folder, table or npz file with an example.")
        table = pd.concat(frames, ignore_index=True)
        table.insert(0, "path", pd.Series(places, dtype=object))  # a name need not be valid text
        return table


class Classifier(Predictor):
    """A trained model that names classes.

    Attributes:
        classes: Their names, in the order of the columns of `probabilities`.
        offsets: What its decision rule adds to each class's log probability. They are 0 unless
            the study leaned toward rare classes.
    """

    def __init__(self, tree: model_folder.Arrays, about: dict[str, Any], *origin: Any) -> None:
        super().__init__(tree, about, *origin)
        self.offsets = np.array(about.get("offsets") or np.zeros(len(self.classes)))

    def probabilities(self, x: ArrayLike) -> np.ndarray:
        """A row per example and a column per class, for `x` like the training arrays or frame."""
        return softmax(np.concatenate([*self._outputs(self._reader.batch(x))]), axis=1)

    def predict(self, x: ArrayLike) -> np.ndarray:
        """The name of each example's class, for `x` like the training arrays or frame."""
        numbers = [(own + self.offsets).argmax(1) for own in self._outputs(self._reader.batch(x))]
        return np.array(self.classes)[np.concatenate(numbers)]

    def classify(self, *paths: Where, probabilities: bool = False) -> pd.DataFrame:
        """A row for every input, with its `path`, `class` and `probability`.

        Args:
            paths: Image files, folders of them, tables, whose rows are named `FILE[ROW]`, or npz
                files, whose rows are named `FILE:KEY[ROW]`.
            probabilities: Whether to add a column `probability_NAME` for each class.
        """
        classes = np.array(self.classes)
        names = [f"probability_{name}" for name in self.classes if probabilities]

        def columns(logits: np.ndarray) -> pd.DataFrame:
            chances, numbers = softmax(logits, axis=1), (logits + self.offsets).argmax(1)
            frame = pd.DataFrame(chances[:, : len(names)], columns=names)
            frame.insert(0, "class", classes[numbers])
            frame.insert(1, "probability", chances[np.arange(len(numbers)), numbers])
            return frame

        return self._listed(paths, columns)

    def __repr__(self) -> str:
        return f"<Classifier: arm {self.arm!r}, seed {self.seed}, {len(self.classes)} classes>"


class Regressor(Predictor):
    """A trained model that gives a number, in the units of its target."""

    def predict(self, x: ArrayLike) -> np.ndarray:
        """A value for each example, for `x` like the training arrays or frame."""
        return np.concatenate([*self._outputs(self._reader.batch(x))])[:, 0]

    def estimate(self, *paths: Where) -> pd.DataFrame:
        """A row for every input, with its `path` and `value`. The paths are as for `classify`."""
        return self._listed(paths, lambda own: pd.DataFrame({"value": own[:, 0].astype("f4")}))

    def __repr__(self) -> str:
        return f"<Regressor: arm {self.arm!r}, seed {self.seed}>"


def predictor(
    tree: model_folder.Arrays, about: dict[str, Any], arm: str, own: dict[str, Any]
) -> Classifier | Regressor:
    return (Classifier if about["classes"] else Regressor)(tree, about, arm, own)


def load(
    out: Where,
    arm: str | None = None,
    *,
    seed: int | None = None,
    setting: str | None = None,
    study: Study | None = None,
) -> Classifier | Regressor:
    """A final model, or the trained model of one arm from the weights that a study kept.

    It is a `Classifier` or, for a regression, a `Regressor`.

    Args:
        out: The folder of a model that `finalize` wrote, or that of a study.
        arm: By default the recommended one.
        seed: By default the best on validation data or, with folds, the run on all the data.
        setting: Needed where the study has several.
        study: Needed where the model, or a method that acts in evaluation, is your own class.
    """
    folder = Folder(out)
    if model_folder.holds_model(folder.path) and not (folder.path / MANIFEST).exists():
        tree, about = model_folder.load(folder.path)
        origin = about["origin"] | {"seed": about["seed"]}
        for kind, asked in {"arm": arm, "seed": seed, "setting": setting}.items():
            if asked not in (None, origin[kind]):
                raise InputError(f"{out} holds one model, whose {kind} is {origin[kind]!r}.")
        own = _own_parts(study, origin["setting"], origin["arm"])
        return predictor(tree, about, origin["arm"], own)
    entry, row = chosen(folder.read_manifest(), setting, arm)
    records = folder.read_records(folder.with_weights(row.runs.values())).values()
    kept = [record for record in records if record and seed in (None, record.seed)]
    if not kept:
        which = "no weights" if seed is None else f"no weights for seed {seed}"
        keep = "best" if seed is None else "all"
        raise InputError(f"Arm {row.name!r} has {which}. Run the study again with --keep {keep}.")
    best = max(kept, key=lambda own: (own.seed == entry.final_seed, entry.metric.merit(own)))
    own = _own_parts(study, entry.name, row.name)
    return predictor(*arrays.load(folder.weights(best.id)), row.name, own)


def chosen(
    manifest: Manifest, setting: str | None, arm: str | None
) -> tuple[SettingEntry, ArmEntry]:
    """By default the only setting, and its recommended arm."""
    settings = manifest.settings
    if setting is None and len(settings) > 1:
        raise InputError(f"Name one of the settings: {', '.join(own.name for own in settings)}.")
    entry = named("setting", settings, setting or settings[0].name)
    arm = arm or entry.recommended or (entry.arms[0].name if len(entry.arms) == 1 else None)
    if arm is None:
        raise InputError(
            "No arm is recommended, as the study is unfinished or has no validation data. "
            f"Name one of: {', '.join(own.name for own in entry.arms)}."
        )
    return entry, named("arm", entry.arms, arm)


def named(kind: str, entries: Iterable[Any], name: str) -> Any:
    known = {entry.name: entry for entry in entries}
    if name not in known:
        raise unknown(kind, name, known)
    return known[name]


def _own_parts(study: Study | None, setting: str, arm: str) -> dict[str, Any]:
    """A study's models and methods by class, with those of this arm taking precedence."""
    own: dict[str, Any] = {}
    if study:
        place = named("setting", study.settings, setting)
        for _, row in sorted(study.rows.items(), key=lambda row: row[0] == arm):
            spec = Spec.of(place, study.training, row).fixed({})
            own |= {type(part).__name__: part for part in (spec.model, *spec.methods)}
    return own


def _repaired(x: jax.Array, repairs: Sequence[Repair]) -> jax.Array:
    """`data.features.repaired` in JAX and in float32, since a pure function must do it itself."""
    columns = np.tile([0, 1, np.inf, 0], (x.shape[1], 1))
    for own in repairs:
        columns[own["column"]] = [
            own["centre"],
            own["spread"],
            own["fence"] or np.inf,
            own["centred"],
        ]
    centre, spread, fence, centred = columns.T.astype(np.float32)
    rounding = ((columns[:, 0] - centre) / spread).astype(np.float32)  # what float32 lost of it
    z, limit = (x - centre) / spread - rounding, fence / spread
    excess = jnp.maximum(abs(z) - limit, 0)
    drawn = jnp.sign(z) * (
        jnp.minimum(abs(z), limit) + jnp.log(1 + excess) / np.float32(np.log(10))
    )
    offsets = jnp.where(excess > 0, drawn, z) * spread
    return jnp.where(centred > 0, offsets, jnp.where(excess > 0, offsets + centre, x))
