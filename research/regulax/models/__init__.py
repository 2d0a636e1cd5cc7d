"""Flax linen classifiers with marked sites. A study fills in each one's `classes`."""

from regulax.models.cnn import CNN, FruitCNN, SceneCNN
from regulax.models.mlp import MLP, ToyMLP
from regulax.models.pretrained import Pretrained
from regulax.models.resnet import ResNet18, ResNet20, ResNet50, WideResNet
from regulax.models.vit import ViT

__all__ = [
    "CNN",
    "MLP",
    "FruitCNN",
    "Pretrained",
    "ResNet18",
    "ResNet20",
    "ResNet50",
    "SceneCNN",
    "ToyMLP",
    "ViT",
    "WideResNet",
]
