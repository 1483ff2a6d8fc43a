"""Small networks to train, each on seeded batches that hold something to learn."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle

import torch
from torch import Tensor, nn
from torch.nn import functional

BATCHES = 5


@dataclass(frozen=True)
class Learner:
    network: nn.Module  # From inputs to scores, whose last axis is over the classes.
    optimizer: torch.optim.Optimizer
    batches: list[tuple[Tensor, Tensor]]  # Inputs, and their classes.

    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        return functional.cross_entropy(self.network(inputs).flatten(0, -2), classes.flatten())

    def steps(self, loss: Callable[[Tensor, Tensor], Tensor]) -> Iterator[float]:
        """Trains without end, by `self.loss` or a compilation of it, and gives each step's loss."""
        for batch in cycle(self.batches):
            self.optimizer.zero_grad()
            value = loss(*batch)
            value.backward()  # type: ignore[no-untyped-call]
            self.optimizer.step()
            yield value.item()


class _Decoder(nn.Module):
    def __init__(self, tokens: int, length: int, width: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(tokens, width)
        self.positions = nn.Parameter(0.1 * torch.randn(length, width))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, 4, 4 * width, 0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(2)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, tokens))
        self.mask = nn.Buffer(nn.Transformer.generate_square_subsequent_mask(length))

    def forward(self, ids: Tensor) -> Tensor:
        x: Tensor = self.tokens(ids) + self.positions
        for layer in self.layers:
            x = layer(x, self.mask, is_causal=True)
        logits: Tensor = self.head(x)
        return logits


def transformer(batch: int = 16, length: int = 64, width: int = 128) -> Learner:
    """Two causal layers learn, by AdamW, to give the token before."""
    torch.manual_seed(0)
    network = _Decoder(256, length, width)
    batches = [(ids, ids.roll(1, 1)) for ids in torch.randint(256, (BATCHES, batch, length))]
    return Learner(network, torch.optim.AdamW(network.parameters(), 1e-3), batches)


def convnet(batch: int = 32, side: int = 32, width: int = 32) -> Learner:
    """Three convolutions with batch norm learn, by SGD, to tell ten noisy pictures apart."""

    def layer(before: int, after: int, stride: int = 1) -> list[nn.Module]:
        convolution = nn.Conv2d(before, after, 3, stride, 1, bias=False)
        return [convolution, nn.BatchNorm2d(after), nn.ReLU()]

    torch.manual_seed(0)
    network = nn.Sequential(
        *layer(3, width),
        nn.MaxPool2d(2),
        *layer(width, 2 * width),
        *layer(2 * width, 4 * width, stride=2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(4 * width, 10),
    )
    pictures = torch.randn(10, 3, side, side)
    batches = [
        (pictures[classes] + 0.5 * torch.randn(batch, 3, side, side), classes)
        for classes in torch.randint(10, (BATCHES, batch))
    ]
    return Learner(network, torch.optim.SGD(network.parameters(), 0.01, 0.9), batches)
