"""The models of `paddle_models.py`, op for op in PyTorch, to be exported to ONNX."""

import torch
import torchvision
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linears = nn.ModuleList(nn.Linear(width, width) for _ in range(4))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x, mask):
        q, k, v = (f(x).unflatten(2, (-1, 32)).transpose(1, 2) for f in self.linears[:3])
        heads = (q * 32**-0.5 @ k.transpose(2, 3) + mask).softmax(-1) @ v
        x = self.norms[0](x + self.linears[3](heads.transpose(1, 2).flatten(2)))
        return self.norms[1](x + self.mlp(x))


class Encoder(nn.Module):
    def __init__(self, layers, width):
        super().__init__()
        self.words, self.places = nn.Embedding(1000, width), nn.Embedding(512, width)
        self.norm, self.pooler = nn.LayerNorm(width), nn.Linear(width, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))

    def forward(self, ids):
        ones = torch.ones_like(ids)
        x = self.norm(self.words(ids) + self.places(ones.cumsum(1) - ones))
        for block in self.blocks:
            x = block(x, ((ids == 0).float() * -1e4)[:, None, None])
        return x, self.pooler(x[:, 0]).tanh()


class Recogniser(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.features = nn.Sequential()
        channels = [3, width // 4, width // 2, width, width, width]
        for i, pool in enumerate([2, 2, (2, 1), (2, 1), (2, 1)]):
            self.features.append(nn.Conv2d(channels[i], channels[i + 1], 3, padding=1))
            self.features.extend([nn.BatchNorm2d(channels[i + 1]), nn.ReLU(), nn.MaxPool2d(pool)])
        self.lstm = nn.LSTM(width, width, 2, batch_first=True, bidirectional=True)
        self.letters = nn.Linear(2 * width, 97)

    def forward(self, image):
        columns = self.features(image).squeeze(2).transpose(1, 2)
        return self.letters(self.lstm(columns)[0]).log_softmax(-1)


# Each with its dynamic axes.
TWINS = {
    "resnet50": (torchvision.models.resnet50, [0]),
    "mobilenet_v3": (torchvision.models.mobilenet_v3_small, [0]),
    "encoder": (lambda: Encoder(2, 64), [0, 1]),
    "recogniser": (lambda: Recogniser(32), [0, 3]),
}


def export(name, x, path):
    build, axes = TWINS[name]
    net = build().eval()
    # Zeros and ones would fold away.
    for vector in net.parameters():
        if vector.ndim == 1:
            nn.init.uniform_(vector, 0.5, 1)
    names = {"x": {axis: f"x_{axis}" for axis in axes}}
    torch.onnx.export(
        net, (torch.from_numpy(x),), path, input_names=["x"], dynamic_axes=names, dynamo=False
    )
