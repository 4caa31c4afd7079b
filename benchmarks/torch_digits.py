"""The data, models and batches that the PyTorch benchmarks share."""

from collections.abc import Iterator

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

RANKS, TRAINING_ROWS = 4, 1200

_digits = load_digits()
_order = np.random.default_rng(0).permutation(len(_digits.target))
IMAGES = torch.tensor(_digits.data[_order] / 16, dtype=torch.float32)
LABELS = torch.tensor(_digits.target[_order])


def build(name: str, seed: int) -> nn.Module:
    """`mlp` has 9,610 parameters, `cnn` 3,818 and `wide` 1,126,410."""
    torch.manual_seed(seed)
    if name == "mlp":
        return nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    if name == "wide":
        return nn.Sequential(
            nn.Linear(64, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10)
        )
    return nn.Sequential(
        nn.Unflatten(1, (1, 8, 8)),
        nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(),
        nn.Conv2d(8, 16, 3, padding=1, stride=2), nn.ReLU(),
        nn.Flatten(), nn.Linear(256, 10),
    )  # fmt: skip


def batches(agent: int, by_class: bool, seed: int, size: int = 16) -> Iterator[np.ndarray]:
    """Rows of one agent's quarter, for ever. Cut `by_class`, a quarter has 3 or 4 of the digits."""
    rows = np.arange(TRAINING_ROWS)
    if by_class:
        rows = np.argsort(LABELS[rows].numpy(), kind="stable")
    own, random = np.array_split(rows, RANKS)[agent], np.random.default_rng([seed, agent])
    while True:
        yield from random.permutation(own)[: len(own) // size * size].reshape(-1, size)


def loss(model: nn.Module, rows: np.ndarray) -> Tensor:
    return nn.functional.cross_entropy(model(IMAGES[rows]), LABELS[rows])


@torch.no_grad()
def accuracy(model: nn.Module) -> float:
    """In per cent, on the 597 test images."""
    guesses = model(IMAGES[TRAINING_ROWS:]).argmax(1)
    return 100 * (guesses == LABELS[TRAINING_ROWS:]).double().mean().item()
