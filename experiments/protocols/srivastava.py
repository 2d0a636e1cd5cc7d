"""What the studies of Srivastava et al. 2014 share: the paper's protocol, and a short one."""

import regulax as rx

RATES = {"input": 0.2, "dense*": 0.5}
HELD_OUT = rx.Data("mnist", validation=1 / 6, copies="keep")
WHOLE = rx.Data("mnist", validation=0, copies="keep")
# For narrow nets. With heavy dropout, they fail to fit their training set at the highest rate.
TUNED = rx.Choice(0.003, 0.01, 0.03, 0.1)

# The paper gives no learning rate, and only the final momentum. This decay is that of the first
# author's public example.
FULL = rx.Training(
    rx.SGD(rx.LogUniform(3e-3, 1), momentum=0.95, schedule=rx.InverseTime(1e-4)),
    epochs=1667,  # a million updates on 60,000 images
    batch_size=100,
    evaluate_every=20,
    standardize="none",
)


def short(epochs, rate=0.1):
    """The cosine ends at a rate of 0, which a short run needs in order to settle."""
    return rx.Training(rx.SGD(rate, 0.9, schedule=rx.WarmupCosine()), epochs, batch_size=200)


class ScaledAtTest(rx.Dropout):
    """The paper's dropout: x * mask in training, and x * (1 - rate) in evaluation.

    Norm bounds and learning rates then mean what they do in the paper.
    """

    def normalize(self, x, site, training):
        return x * (1 - self.rate_at(site))


class LateL1(rx.L1):
    """L1 from `start`, a fraction of training, onward."""

    start: float = 0.75

    def penalty(self, params, step, total_steps):
        return (step >= self.start * total_steps) * super().penalty(params)
