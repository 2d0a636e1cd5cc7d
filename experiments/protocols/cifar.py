"""What the studies of residual nets on CIFAR-10 share."""

import regulax as rx

WHOLE = rx.Data("cifar10", validation=0, copies="keep")


def standard(decay, fill="constant"):
    """Crops, flips, and weight decay as PyTorch's SGD has it: L2 of half that, on every weight."""
    return (rx.Crop(4, fill), rx.Flip(), rx.L2(decay / 2, biases=True, norms=True))


def training(drops, by, nesterov):
    optimizer = rx.SGD(0.1, 0.9, nesterov, schedule=rx.StepDecay(drops, by))
    return rx.Training(optimizer, epochs=200, batch_size=128)
