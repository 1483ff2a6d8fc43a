"""Four Paddle models with seeded weights. Never import this in a process that has PyTorch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import nn

from bench.store import Array

VOCABULARY = 1000


class Encoder(nn.Layer):
    """As ERNIE: token 0 is padding, which attention leaves out."""

    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, width, padding_idx=0)
        self.places = nn.Embedding(512, width)
        self.norm = nn.LayerNorm(width)
        layer = nn.TransformerEncoderLayer(width, width // 32, 4 * width, activation="gelu")
        self.encoder = nn.TransformerEncoder(layer, layers)
        self.pooler = nn.Linear(width, width)

    def forward(self, ids: Any) -> Any:
        ones = paddle.ones_like(ids)
        x = self.norm(self.words(ids) + self.places(paddle.cumsum(ones, axis=1) - ones))
        x = self.encoder(x, paddle.unsqueeze((ids == 0).astype("float32") * -1e4, [1, 2]))
        return x, paddle.tanh(self.pooler(x[:, 0]))


class Recogniser(nn.Layer):
    """A CRNN: it reads a line of text 32 pixels high, and scores the letters of each column."""

    def __init__(self, width: int) -> None:
        super().__init__()
        layers: list[Any] = []
        channels = [3, width // 4, width // 2, width, width, width]
        for i, pool in enumerate([(2, 2), (2, 2), (2, 1), (2, 1), (2, 1)]):
            layers += [nn.Conv2D(channels[i], channels[i + 1], 3, padding=1)]
            layers += [nn.BatchNorm2D(channels[i + 1]), nn.ReLU(), nn.MaxPool2D(pool, pool)]
        self.features = nn.Sequential(*layers)
        self.lstm = nn.LSTM(width, width, num_layers=2, direction="bidirect")
        self.letters = nn.Linear(2 * width, 97)

    def forward(self, image: Any) -> Any:
        columns = self.features(image).squeeze(2).transpose([0, 2, 1])
        return nn.functional.log_softmax(self.letters(self.lstm(columns)[0]))


class Recipe(NamedTuple):
    build: Callable[[], Any]
    shape: tuple[int | None, ...]
    dtype: str = "float32"

    def draw(self, *sizes: int) -> Array:
        """An input, with `sizes` for its dynamic dimensions."""
        given = iter(sizes)
        shape = [size or next(given) for size in self.shape]
        rng = np.random.default_rng(shape)
        if self.dtype == "float32":
            return rng.standard_normal(shape, np.float32)
        ids = rng.integers(1, VOCABULARY, shape)
        ids[-1, -2:] = 0
        return ids


def resnet50(side: int) -> Recipe:
    return Recipe(paddle.vision.models.resnet50, (None, 3, side, side))


def mobilenet_v3(side: int) -> Recipe:
    return Recipe(paddle.vision.models.mobilenet_v3_small, (None, 3, side, side))


def encoder(layers: int, width: int) -> Recipe:
    return Recipe(lambda: Encoder(layers, width), (None, None), "int64")


def recogniser(width: int) -> Recipe:
    return Recipe(lambda: Recogniser(width), (None, 3, 32, None))


def seeded(recipe: Recipe) -> Any:
    """Its norms have the statistics of their inputs, so signals neither fade nor blow up."""
    paddle.seed(0)
    rng = np.random.default_rng(0)
    net = recipe.build()
    for vector in net.parameters():
        if vector.ndim == 1:
            vector.set_value(vector.numpy() + rng.uniform(-0.2, 0.2, vector.shape).astype("f"))
    norms = [layer for layer in net.sublayers() if isinstance(layer, nn.BatchNorm2D)]
    net.eval()
    for norm in norms:
        norm._momentum = 0.0
        norm.train()
    with paddle.no_grad():
        net(paddle.to_tensor(recipe.draw(4, 64)))
    net.eval()
    return net


def outputs(net: Any, x: Array) -> list[Array]:
    with paddle.no_grad():
        y = net(paddle.to_tensor(x))
    return [part.numpy() for part in (y if isinstance(y, tuple) else [y])]


def save(net: Any, recipe: Recipe, prefix: Path) -> None:
    """Writes `prefix` with .json, or under `old_format` with .pdmodel."""
    spec = paddle.static.InputSpec(list(recipe.shape), np.dtype(recipe.dtype), "x")
    paddle.jit.save(net, str(prefix), input_spec=[spec])
