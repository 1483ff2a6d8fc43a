"""WeNet's conformer in PyTorch, under the names of its weights, for one utterance at a time."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional


class Sizes(NamedTuple):
    width: int
    heads: int
    hidden: int
    kernel: int
    blocks: int
    tokens: int
    decoders: int


def seeded_weights(sizes):
    width, heads, hidden, kernel, blocks, tokens, decoders = sizes
    rng = np.random.default_rng(sizes)
    weights = {}

    def tensor(name, *shape, scale=0.1, mean=0):
        weights[name] = rng.standard_normal(shape, np.float32) * scale + mean

    def layer(name, *shape, gain=1):
        tensor(f"{name}.weight", *shape, scale=gain / math.sqrt(math.prod(shape[1:])))
        tensor(f"{name}.bias", shape[0])

    def norms(prefix, *names):
        for name in names:
            tensor(f"{prefix}{name}.weight", width, mean=1)
            tensor(f"{prefix}{name}.bias", width)

    def attention(name):
        for part in ("q", "k", "v", "out"):
            layer(f"{name}.linear_{part}", width, width)

    def feed_forward(name):
        layer(f"{name}.w_1", hidden, width)
        layer(f"{name}.w_2", width, hidden)

    tensor("encoder.global_cmvn.mean", 80)
    tensor("encoder.global_cmvn.istd", 80, mean=1)
    tensor("encoder.pe", 5000, width, scale=0.7)
    layer("encoder.embed.conv.0", width, 1, 3, 3)
    layer("encoder.embed.conv.2", width, width, 3, 3)
    layer("encoder.embed.out.0", width, width * 19)
    for block in (f"encoder.encoders.{i}." for i in range(blocks)):
        norms(block, "norm_ff_macaron", "norm_mha", "norm_conv", "norm_ff", "norm_final")
        norms(block, "conv_module.norm")
        feed_forward(block + "feed_forward_macaron")
        feed_forward(block + "feed_forward")
        attention(block + "self_attn")
        tensor(block + "self_attn.linear_pos.weight", width, width, scale=width**-0.5)
        for bias in "uv":
            tensor(f"{block}self_attn.pos_bias_{bias}", heads, width // heads, scale=0.5)
        layer(block + "conv_module.pointwise_conv1", 2 * width, width, 1)
        layer(block + "conv_module.depthwise_conv", width, 1, kernel)
        layer(block + "conv_module.pointwise_conv2", width, width, 1)
    norms("encoder.", "after_norm")
    layer("ctc.ctc_lo", tokens, width, gain=2)
    weights["ctc.ctc_lo.bias"][0] += 3  # So that blanks occur.
    if decoders:
        decoder = "decoder.left_decoder."
        tensor(decoder + "embed.0.weight", tokens, width)
        norms(decoder, "after_norm")
        layer(decoder + "output_layer", tokens, width, gain=2)
        for block in (f"{decoder}decoders.{i}." for i in range(decoders)):
            norms(block, "norm1", "norm2", "norm3")
            attention(block + "self_attn")
            attention(block + "src_attn")
            feed_forward(block + "feed_forward")
    return weights


class Network:
    def __init__(self, sizes, weights):
        self.sizes = sizes
        self.w = {name: torch.from_numpy(x).double() for name, x in weights.items()}

    def pair(self, name):
        return self.w[name + ".weight"], self.w.get(name + ".bias")

    def linear(self, name, x):
        return functional.linear(x, *self.pair(name))

    def norm(self, name, x):
        return functional.layer_norm(x, x.shape[-1:], *self.pair(name))

    def feed_forward(self, name, x, activation=functional.silu):
        return self.linear(name + ".w_2", activation(self.linear(name + ".w_1", x)))

    def attention(self, name, x, memory, positions=None, causal=False):
        q, k, v = (
            self.linear(f"{name}.linear_{part}", source).unflatten(1, (self.sizes.heads, -1))
            for part, source in zip("qkv", (x, memory, memory), strict=True)
        )
        scale = q.shape[-1] ** -0.5
        if positions is not None:
            q = torch.cat([q + self.w[f"{name}.pos_bias_{bias}"] for bias in "uv"], 2)
            k = torch.cat([k, self.linear(name + ".linear_pos", positions).view_as(k)], 2)
        y = functional.scaled_dot_product_attention(
            *(t.transpose(0, 1) for t in (q, k, v)), is_causal=causal, scale=scale
        )
        return self.linear(name + ".linear_out", y.transpose(0, 1).flatten(1))

    def convolution(self, name, x):
        x = functional.pad(x.T, (self.sizes.kernel - 1, 0))
        x = functional.glu(functional.conv1d(x, *self.pair(name + ".pointwise_conv1")), 0)
        x = functional.conv1d(x, *self.pair(name + ".depthwise_conv"), groups=len(x))
        x = functional.silu(self.norm(name + ".norm", x.T))
        return functional.conv1d(x.T, *self.pair(name + ".pointwise_conv2")).T

    def encode(self, features):
        x = torch.from_numpy(features).double()[None] - self.w["encoder.global_cmvn.mean"]
        x = x * self.w["encoder.global_cmvn.istd"]
        for i in (0, 2):
            x = functional.conv2d(x, *self.pair(f"encoder.embed.conv.{i}"), stride=2).relu()
        x = self.linear("encoder.embed.out.0", x.transpose(0, 1).flatten(1)) * self.sizes.width**0.5
        positions = self.w["encoder.pe"][: len(x)]
        for b in (f"encoder.encoders.{i}." for i in range(self.sizes.blocks)):
            y = self.norm(b + "norm_ff_macaron", x)
            x = x + self.feed_forward(b + "feed_forward_macaron", y) / 2
            y = self.norm(b + "norm_mha", x)
            x = x + self.attention(b + "self_attn", y, y, positions)
            x = x + self.convolution(b + "conv_module", self.norm(b + "norm_conv", x))
            x = x + self.feed_forward(b + "feed_forward", self.norm(b + "norm_ff", x)) / 2
            x = self.norm(b + "norm_final", x)
        return self.norm("encoder.after_norm", x)

    def decoder_score(self, encoded, tokens):
        d, end = "decoder.left_decoder.", self.sizes.tokens - 1
        x = self.w[d + "embed.0.weight"][[end, *tokens]] * self.sizes.width**0.5
        x = x + self.w["encoder.pe"][: len(x)]
        for b in (f"{d}decoders.{i}." for i in range(self.sizes.decoders)):
            y = self.norm(b + "norm1", x)
            x = x + self.attention(b + "self_attn", y, y, causal=True)
            x = x + self.attention(b + "src_attn", self.norm(b + "norm2", x), encoded)
            x = x + self.feed_forward(b + "feed_forward", self.norm(b + "norm3", x), torch.relu)
        logits = self.linear(d + "output_layer", self.norm(d + "after_norm", x))
        return -functional.cross_entropy(logits, torch.tensor([*tokens, end]), reduction="sum")

    def recognize(self, features):
        """The log-probabilities, the best hypothesis by CTC alone, and the best after rescoring."""
        encoded = self.encode(features)
        log_probs = self.linear("ctc.ctc_lo", encoded).log_softmax(1).numpy()
        beam = prefix_search(np.exp(log_probs))
        first = best = max(beam, key=beam.get)
        if self.sizes.decoders:
            best = max(beam, key=lambda h: self.decoder_score(encoded, h) + math.log(beam[h]) / 2)
        return log_probs, first, best


def prefix_search(probabilities, width=3):
    """The probability of each prefix that is left. A path is its prefix and its last token."""
    paths = {((), 0): 1.0}
    for row in probabilities:
        longer, totals = defaultdict(float), defaultdict(float)
        for token in np.argsort(-row)[:width].tolist():
            for (prefix, last), p in paths.items():
                spelled = prefix if token in (0, last) else (*prefix, token)
                longer[spelled, token] += p * row[token]
                totals[spelled] += p * row[token]
        beam = dict(sorted(totals.items(), key=lambda entry: -entry[1])[:width])
        paths = {path: p for path, p in longer.items() if path[0] in beam}
    return beam
