"""In float32, a Generator's logits are those of transformers, whatever the architecture."""

import re

import cinter
import numpy as np
import pytest
import torch
import transformers
from tiny_decoders import ARCHITECTURES, MORE_ARCHITECTURES, logits_of, save, some_tokens

LARGE = [pytest.param(name, marks=pytest.mark.large) for name in MORE_ARCHITECTURES]


@pytest.mark.parametrize("name", [*ARCHITECTURES, *LARGE])
def test_a_prompt_and_each_step_after_it(name, tmp_path):
    model, tokens = save(name, tmp_path), some_tokens(190)
    expected = logits_of(model, tokens)
    generator = cinter.Generator(tmp_path, cache=False)
    for ends in [150, 151, 152, 155, 190], [1, 2, 4]:
        generator.reset()
        for start, end in zip([0, *ends], ends, strict=False):
            logits = generator.logits(tokens[start:end])
            assert logits.dtype == np.float32
            np.testing.assert_allclose(
                logits, expected[end - 1], atol=5e-5 * expected.std(), rtol=1e-4
            )


def test_a_model_with_another_kind_of_state_is_refused(tmp_path):
    save("mamba", tmp_path)
    with pytest.raises(cinter.Error, match="MambaForCausalLM: its state is no cache of keys"):
        cinter.Generator(tmp_path, cache=False)


def test_an_op_that_cannot_be_compiled_is_named(tmp_path):
    save(
        "llama4_text",
        tmp_path,
        intermediate_size=32,
        intermediate_size_mlp=32,
        num_key_value_heads=2,
        head_dim=16,
    )
    with pytest.raises(cinter.Error, match=r"can't compile aten\.polar"):
        cinter.Generator(tmp_path, cache=False)


def test_an_encoder_decoder_computes_the_keys_of_its_source_once(tmp_path):
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1, "num_heads": 4}
    config = transformers.T5Config(vocab_size=300, decoder_start_token_id=0, **sizes)
    model = transformers.T5ForConditionalGeneration(config).eval().requires_grad_(False)
    model.save_pretrained(tmp_path)
    generator, tokens = cinter.Generator(tmp_path, cache=False), some_tokens(40)
    with pytest.raises(cinter.Error, match="call `encode` first"):
        generator.logits(tokens)
    for source in some_tokens(1), some_tokens(70):
        expected = model(torch.tensor([source]), decoder_input_ids=torch.tensor([tokens])).logits[0]
        generator.encode(source)
        for start, end in (0, 1), (1, 39), (39, 40):
            np.testing.assert_allclose(
                generator.logits(tokens[start:end]), expected[end - 1], 0, 2e-5
            )
    layers = re.findall(r"EncDecAttention\.(\w+)/", generator.model.explain("graph"))
    assert set(layers) == {"q", "o"}
