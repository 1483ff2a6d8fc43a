"""The benchmark's workloads, at sizes that fill a large GPU."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bench.workloads import SUITE_OF


@dataclass(frozen=True)
class Heat:
    workload: str
    sizes: dict[str, int | Sequence[int]] = field(default_factory=dict)
    streams_memory: bool = False  # It moves 250 MB or more, and has little to compute.
    is_f16: bool = False

    @property
    def race(self) -> str:
        """The heats of one race compile together, and share a mean."""
        return SUITE_OF[self.workload] + "_f16" * self.is_f16

    def tiny_sizes(self) -> dict[str, object]:
        return {name: np.minimum(size, 2).tolist() for name, size in self.sizes.items()}


def _scaled(workload: str, **sizes: int | Sequence[int]) -> tuple[str, Heat]:
    return workload, Heat(workload, sizes)


def _streaming(workload: str, **sizes: int | Sequence[int]) -> tuple[str, Heat]:
    return workload, Heat(workload, sizes, streams_memory=True)


HEATS = dict(
    [
        _scaled("tan_relu_small"),  # It is there to be small.
        _streaming("tan_relu", rows=49152),
        _streaming("bias_gelu", rows=16384),
        _streaming("add_layernorm", rows=49152),
        _streaming("masked_softmax", heads=192),
        _streaming("rmsnorm", shape=(24576, 2048)),
        _streaming("swiglu", rows=8192),
        _streaming("rope", heads=1536),
        _streaming("adam", size=2**24),
        _streaming("standardize_columns", rows=49152),
        _streaming("transpose_add", size=6144),
        _streaming("cross_entropy", rows=2048),
        ("rmsnorm_768", Heat("rmsnorm", {"shape": (1, 2048, 768)})),
        ("matmul_4096", Heat("matmul_1024", {"size": 4096})),
        _scaled("mlp", rows=8192),
        _streaming("gemv", size=8192),
        _scaled("attention", batch=16),
        _scaled("conv3x3", batch=32),
        _scaled("minilm_128", batch=32),
        _scaled("resnet18", batch=32),
        _scaled("minilm_16"),
        _scaled("bert_base_128"),
        _scaled("distilgpt2_64"),
        _scaled("whisper_tiny_encoder"),
        _scaled("conformer_418"),
        _scaled("vit_base"),
        _scaled("resnet50"),
        _scaled("mobilenet_v2"),
    ]
)
# An optimiser's state is never in f16, where its epsilon would be 0.
HEATS |= {f"{name}_f16": replace(x, is_f16=True) for name, x in HEATS.items() if name != "adam"}
