"""regulax's nets in PyTorch, by the names that the benchmarks give them."""

from torch import nn
from torch.nn import functional


def scene():
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 2), nn.MaxPool2d(2), nn.ReLU(), nn.Dropout(0.25)),
        *(nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(32, 64, 2), nn.ReLU(), nn.Dropout(0.25)),
        *(nn.Conv2d(64, 32, 3, padding=1), nn.ReLU(), nn.Dropout(0.25)),
        *(nn.Conv2d(32, 32, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(), nn.Dropout(0.15)),
        *(nn.Flatten(), nn.Linear(1152, 32), nn.ReLU(), nn.Dropout(0.25)),
        *(nn.Linear(32, 32), nn.Tanh(), nn.Dropout(0.25), nn.Linear(32, 15)),
    )


def mlp():
    return nn.Sequential(
        *(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Dropout(0.5)),
        *(nn.Linear(256, 256), nn.ReLU(), nn.Dropout(0.5), nn.Linear(256, 10)),
    )


def fruit():
    return nn.Sequential(
        *(nn.ZeroPad2d((1, 2, 1, 2)), nn.Conv2d(3, 32, 4), nn.BatchNorm2d(32, 1e-3, 0.01)),
        *(nn.ReLU(), nn.Conv2d(32, 16, 3), nn.BatchNorm2d(16, 1e-3, 0.01), nn.MaxPool2d(2)),
        *(nn.ReLU(), nn.Flatten(), nn.Linear(1296, 50), nn.ReLU(), nn.Linear(50, 23)),
    )


def table():
    hidden = nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(128, 10))


def head():
    return nn.Sequential(nn.Flatten(), nn.Linear(400, 10))


def cnn(normalized=False):
    layers = []
    for before, width in ((3, 16), (16, 32), (32, 64)):
        layers += nn.Conv2d(before, width, 3, padding=1), *[nn.BatchNorm2d(width)] * normalized
        layers += nn.MaxPool2d(2), nn.ReLU()
    layers += nn.Flatten(), nn.Linear(2304, 128), *[nn.BatchNorm1d(128)] * normalized
    return nn.Sequential(*layers, nn.ReLU(), nn.Linear(128, 10))


def cnn_with_norm():
    return cnn(normalized=True)


def normalized(before, width, size=3, stride=1):
    conv = nn.Conv2d(before, width, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(width))


class Block(nn.Module):
    def __init__(self, before, width, projects):
        super().__init__()
        self.added = width - before
        first = normalized(before, width, stride=2 if self.added else 1)
        self.branch = nn.Sequential(first, nn.ReLU(), normalized(width, width))
        self.shortcut = normalized(before, width, 1, 2) if projects and self.added else None

    def forward(self, x):
        y = self.branch(x)
        if self.shortcut:
            x = self.shortcut(x)
        elif self.added:
            x = functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, *[self.added // 2] * 2))
        return (x + y).relu()


def resnet(widths, projects):
    blocks = (Block(*pair, projects) for pair in zip(widths[:1] + widths, widths, strict=False))
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 10)
    return nn.Sequential(normalized(3, widths[0]), nn.ReLU(), *blocks, *head)


def resnet20():
    return resnet(sorted([16, 32, 64] * 3), projects=False)


def resnet18():
    return resnet(sorted([64, 128, 256, 512] * 2), projects=True)
