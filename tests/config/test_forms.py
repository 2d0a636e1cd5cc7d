import functools
import json

import flax.linen as nn
import optax
import pytest
from hypothesis import given, strategies as st

import regulax as rx
from regulax.config.forms import as_python, from_form, to_form, written

PLAIN = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
NESTED = st.recursive(
    PLAIN, lambda own: st.lists(own).map(tuple) | st.dictionaries(st.text(), own), max_leaves=6
)


class Holder(nn.Module):
    held: object = None
    activation: object = nn.relu


@given(NESTED)
def test_a_form_survives_json_and_is_written_as_the_python_that_builds_it(value):
    form = json.loads(json.dumps(to_form(value), allow_nan=False))
    assert eval(written(form)) == value


@given(NESTED)
def test_a_complete_form_rebuilds_its_data_and_borrows_its_code(value):
    form = json.loads(json.dumps(to_form(Holder(value, nn.tanh), complete=True)))
    lender = Holder("other" if "inf" not in repr(value) else value, nn.tanh)
    assert from_form(form, {}, {"Holder": lender}) == Holder(value, nn.tanh)


def test_a_users_class_is_not_taken_for_the_built_in_one_of_its_name():
    form = to_form(type("MLP", (Holder,), {})(), complete=True)
    with pytest.raises(rx.InputError, match="your class MLP"):
        from_form(form, {"MLP": rx.models.MLP}, {})


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (rx.Dropout(rate=rx.Choice(0.1, 0.2)), "Dropout(rate=Choice(0.1, 0.2))"),
        (rx.Data("digits", folds=3), "Data('digits', folds=3)"),
        (rx.Optax(make=optax.lion), "Optax(make=optax.lion)"),
        (functools.partial(Holder, 1, a=(2,)), "functools.partial(Holder, 1, a=(2,))"),
    ],
)
def test_values_print_without_their_defaults(value, text):
    assert as_python(value) == text
