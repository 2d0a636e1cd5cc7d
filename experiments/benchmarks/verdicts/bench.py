"""regulax's own splits, searches and training step, without its records and workers.

Thousands of tiny runs would spend most of their time being planned and stored. Here the runs of
one round are vectorized, and each is remembered.
"""

import dataclasses
import functools
from collections import defaultdict

import jax
import numpy as np

from regulax.data import load, split, standardization
from regulax.regularizers.base import Weights
from regulax.stats.marks import Marks, Scoring
from regulax.study.study import Spec
from regulax.training import evaluation, step
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.run import Run
from regulax.training.tasks import Classification
from regulax.tuning.replicates import replicates
from regulax.tuning.search import SearchSpace, together

PACK = 10


class Bench:
    """One data set of a world."""

    def __init__(self, world, number):
        study = world.study(number)
        (setting,) = study.settings
        self.data, self.dataset = setting.data, load(setting.data)
        specs = {name: Spec.of(setting, study.training, arm) for name, arm in study.rows.items()}
        self.space = SearchSpace(specs, study.trials, Scoring())
        # Unseen examples come after the data set's own rows.
        *_, unseen, labels = world.draw(number)
        self._inputs = np.concatenate([self.dataset.inputs, unseen])
        self._labels = np.concatenate([self.dataset.labels, labels])
        self._unseen = len(self.dataset.labels) + np.arange(len(labels))
        self.split = functools.cache(functools.partial(split, self.dataset, self.data))
        self._run_of = functools.cache(self._bare_run)
        self._known = {}

    def tuned(self, places, shared=None):
        """Replicates that have chosen their values."""
        found = replicates(self.space, places, self._held_out, shared=shared)
        searches = {replicate.search: replicate.fold for replicate in found}

        def rounds(search, fold):
            return ([(t, search.seeds[0], fold) for _, t in own] for own in search.rounds())

        for trials in together(rounds(*item) for item in searches.items()):
            asked = [(trial.spec, seed, fold) for trial, seed, fold in trials]
            for (trial, *_), marks in zip(trials, self.marks(asked, "validation"), strict=True):
                trial.marks = [marks]
        for replicate in found:
            replicate.choose()
        return found

    def reported(self, found, arm):
        """For each replicate, its marks on the test fold, and on the unseen examples."""
        asked = [(own.chosen[arm].spec, own.seed, own.fold) for own in found]
        return self.marks(asked, "test")

    def marks(self, asked, part):
        keys = [(repr((s.training.optimizer, s.regularizers)), *place, part) for s, *place in asked]
        packs = defaultdict(dict)
        for key, (spec, seed, fold) in zip(keys, asked, strict=True):
            if key not in self._known:
                run, batches = self._run_of(seed, fold)
                blueprint, leaves = self._blueprint(spec)
                values = run.values._replace(leaves=[*map(np.float32, leaves)])
                scored = getattr(self.split(seed, fold), part)
                rows = scored.rows
                if part == "test":
                    rows = np.r_[rows if self.data.folds else rows[:0], self._unseen]
                labels = scored.labels if part == "validation" else self._labels[rows]
                shape = (blueprint.layout, blueprint.model, batches[0].shape)
                packs[shape][key] = blueprint, (values, *batches), rows, labels
        for pack in packs.values():
            items = list(pack.items())
            for first in range(0, len(items), PACK):
                self._train(dict(items[first : first + PACK]))
        return [self._known[key] for key in keys]

    def _train(self, pack):
        runs = [*pack.values()]
        runs += runs[-1:] * (PACK - len(runs))
        # Few lengths, so that few programs are compiled.
        length = -(-max(len(rows) for _, _, rows, _ in runs) // 100) * 100
        each = [(*own, np.resize(rows, length)) for _, own, rows, _ in runs]
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *each)
        blueprint = runs[0][0]
        trained = _compiled(dataclasses.replace(blueprint, measures=()))
        found = np.asarray(trained(self._inputs, *stacked))
        for (key, (_, _, rows, labels)), logs in zip(pack.items(), found, strict=False):
            logs = logs[: len(rows)]
            losses = -logs[np.arange(len(rows)), labels]
            self._known[key] = Marks(logs.argmax(1) == labels, labels, rows, losses)

    def _blueprint(self, spec):
        facts = (Classification(len(self.dataset.classes)), self.dataset.shape, "float32")
        return Blueprint.of(spec.model, spec.training, spec.methods, *facts)

    def _bare_run(self, seed, fold):
        """What all arms share, and its batches."""
        spec, parts = self.space.specs["baseline"].fixed({}), self.split(seed, fold)
        moments = standardization(self.dataset, parts.train.rows)
        values = RunValues.of(seed, len(parts.train), spec.training.epochs, 1.0, *moments, [])
        examples = (parts.train, parts.validation, parts.validation.rows, None)
        run = Run(self._blueprint(spec)[0], values, (), "reshuffled", 1, 0, *examples)
        epochs = [run.batches(epoch) for epoch in range(run.epochs)]
        return run, [np.concatenate([getattr(e, n) for e in epochs]) for n in ("rows", "labels")]

    def _held_out(self, data, seed, fold):
        return self.split(seed, fold).validation.rows


@functools.cache
def _compiled(blueprint):
    def one(inputs, values, rows, labels, scored):
        def advance(state, batch):
            return step.step(blueprint, state, values, inputs[batch[0]], batch[1])[0], None

        state = jax.lax.scan(advance, step.init(blueprint, values), (rows, labels))[0]
        weights = Weights(state.params, state.batch_stats)
        return jax.nn.log_softmax(evaluation.logits(blueprint, weights, values, inputs[scored]))

    return jax.jit(jax.vmap(one, (None, 0, 0, 0, 0)))
