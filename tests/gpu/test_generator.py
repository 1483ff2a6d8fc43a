"""A small language model reads a prompt and decodes, as it does on the CPU."""

import cinter
import numpy as np
import pytest


@pytest.mark.parametrize("precision", ["f32", "i4"])
def test_logits(torch_on_gpu, tmp_path, precision):
    import tiny_decoders

    tiny_decoders.save("llama", tmp_path)
    ours, on_cpu = (
        cinter.Generator(tmp_path, target=x, precision=precision) for x in ("cuda", "cpu")
    )
    for tokens in [*range(3, 24)], [7], [9], [4, 5]:
        np.testing.assert_allclose(ours.logits(tokens), on_cpu.logits(tokens), atol=2e-3)
