import pytest
import tiny

import regulax as rx
from regulax.study.overrides import overridden

OWN = rx.Arm(rx.L2(), training=tiny.training(batch_size=4))
STUDY = tiny.study(
    {"baseline": (), "rate=0.5": rx.Dropout(0.5), "own": OWN}, data={"a": "digits", "b": "moons"}
)


@pytest.mark.parametrize(
    ("text", "read", "expected"),
    [
        (
            "training.epochs=10",
            lambda s: (s.training.epochs, s.rows["own"].training.epochs),
            (10, 10),
        ),
        ("training.optimizer.learning_rate=1e-4", lambda s: s.training.optimizer, rx.Adam(1e-4)),
        ("training.optimizer=rx.SGD(0.1)", lambda s: s.training.optimizer, rx.SGD(0.1)),
        ("model.hidden=[4, 5]", lambda s: s.model.hidden, (4, 5)),
        ("model=CNN()", lambda s: s.model, rx.models.CNN()),
        ("data.per_class=9", lambda s: [own.data.per_class for own in s.settings], [9, 9]),
        ("data.b.per_class=9", lambda s: [own.data.per_class for own in s.settings], [None, 9]),
        ("arms.rate=0.5.rate=0.2", lambda s: s.rows["rate=0.5"].regularizers, (rx.Dropout(0.2),)),
        ("arms.own.l2.strength=0.3", lambda s: s.rows["own"].regularizers, (rx.L2(0.3),)),
        ("arms.own.strength=0.3", lambda s: s.rows["own"].regularizers, (rx.L2(0.3),)),
        ("training.batch_size=9", lambda s: s.rows["own"].training.batch_size, 4),
        ("metric=auc", lambda s: s.metric, "auc"),
        ("corruptions=true", lambda s: s.corruptions, True),
        ("tests.far=some/folder", lambda s: s.tests, {"far": "some/folder"}),
    ],
)
def test_a_path_reaches_its_field(text, read, expected):
    assert read(overridden(STUDY, [text])) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("training.epoch=10", "Did you mean 'epochs'"),
        ("training.epochs=ten", "epochs"),
        ("name=2024", "must be text"),
        ("training.epochs", "PATH=VALUE"),
        ("arms.other.rate=1", "no arm 'other'"),
        ("arms.own.strength=-1", "out of range"),
        ("seeds=print('hello')", "no class 'print'"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(rx.InputError, match=message):
        overridden(STUDY, [text])
