"""The tutorials' methods, each tuned, for a small CNN on 100 Fashion-MNIST images a class.

    regulax run experiments/tuned_cnn.py      # 126 runs, 8 minutes on two cores

All but the model and the seeds of a trial is as in tuned_mlp.py.
"""

import dataclasses

import tuned_mlp

import regulax as rx

study = dataclasses.replace(
    tuned_mlp.study, data=tuned_mlp.study.data["clean"], model=rx.models.CNN(), trial_seeds=1
)
