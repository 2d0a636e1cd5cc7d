"""Flax linen classifiers with marked sites. A study fills in each one's `classes`."""

from regulax.models.cnn import CNN, FruitCNN, SceneCNN
from regulax.models.mlp import MLP, ToyMLP

__all__ = ["CNN", "MLP", "FruitCNN", "SceneCNN", "ToyMLP"]
