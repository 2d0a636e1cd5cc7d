"""Faults of the compiler that regulax works around, under the settings that users have."""

import os
import subprocess
import sys

LONG_SUM = """
import jax
import jax.numpy as jnp
import numpy as np

import regulax as rx

class LongSum(rx.Regularizer):
    def to_log(self, params, step):
        rows = jnp.zeros((32769, 3)).at[:, 0].set(jnp.arange(32769.0) + step)
        matrix = jnp.eye(3) + 0 * params["logits"]["bias"]
        return {"last": jax.vmap(lambda row: ((matrix @ row) ** 2).sum())(rows)[-8:].max() / 2**30}

steps = rx.Steps(rx.models.MLP(()), [LongSum()], np.eye(3), range(3), rx.Training(batch_size=3))
print(steps.step(steps.init(), range(3))[1].scalars["long_sum/last"])
"""


def test_a_sum_over_many_rows_is_right(optimizing):
    command, environment = [sys.executable, "-c", LONG_SUM], os.environ | optimizing
    assert float(subprocess.check_output(command, env=environment)) == 1
