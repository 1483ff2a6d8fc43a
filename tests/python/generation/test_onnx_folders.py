"""Decoders as Optimum and ONNX Runtime GenAI's builder lay them out, against ONNX Runtime."""

import json

import cinter
import command
import numpy as np
import onnx
import pytest
from onnx_text import model_bytes
from single_nodes import normal, runtime

PORTS = """int64[b,n] input_ids, int64[b,t] attention_mask,
    float[b,2,p,SIZE] "past_key_values.0.key", float[b,2,p,SIZE] "past_key_values.0.value")
    => (float[b,n,50] logits, float[b,2,t,?] "present.0.key", float[b,2,t,?] "present.0.value")"""
GENAI = f"""({PORTS.replace("SIZE", "kv_cache_dim")} {{
    one = Constant <value_ints = [1]> ()  second = Constant <value_int = 1> ()
    counts = ReduceSum <keepdims = 0> (attention_mask, one)
    lasts = Sub (counts, one)  seen = Cast <to = 6> (lasts)
    shape = Shape (attention_mask)  length = Gather (shape, second)  total = Cast <to = 6> (length)
    x = Gather (table, input_ids)  qkv = MatMul (x, mix)
    y, "present.0.key", "present.0.value" =
        com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 2>
        (qkv, , , "past_key_values.0.key", "past_key_values.0.value", seen, total)
    logits = MatMul (y, head)
}}"""
OPTIMUM = f"""(int64[b,n] position_ids, {PORTS.replace("SIZE", "16")} {{
    heads = Constant <value_ints = [0, 0, 2, 16]> ()  joined = Constant <value_ints = [0, 0, 32]> ()
    zero = Constant <value_int = 0> ()  one = Constant <value_int = 1> ()
    axes = Constant <value_ints = [1, 3]> ()
    least = Constant <value_float = -3.4028235e38> ()  nothing = Constant <value_float = 0.0> ()
    x = Gather (table, input_ids)  apart = Reshape (x, heads)
    q = Transpose <perm = [0, 2, 1, 3]> (apart)  v = Tanh (q)
    "present.0.key" = Concat <axis = 2> ("past_key_values.0.key", q)
    "present.0.value" = Concat <axis = 2> ("past_key_values.0.value", v)
    shape = Shape (attention_mask)  total = Gather (shape, one)  places = Range (zero, total, one)
    rows = Unsqueeze (position_ids, axes)  later = Greater (places, rows)
    mask = Where (later, least, nothing)
    keys = Transpose <perm = [0, 1, 3, 2]> ("present.0.key")
    s = MatMul (q, keys)  masked = Add (s, mask)
    weights = Softmax (masked)  o = MatMul (weights, "present.0.value")
    back = Transpose <perm = [0, 2, 1, 3]> (o)  y = Reshape (back, joined)
    logits = MatMul (y, head)
}}"""
CONSTANTS = {"table": normal(50, 32) / 2, "mix": normal(32, 96) / 4, "head": normal(32, 50)}


@pytest.mark.parametrize("graph", [GENAI, OPTIMUM], ids=["genai", "optimum"])
def test_a_prompt_and_the_steps_after_it_need_no_pytorch(graph, tmp_path):
    source = model_bytes(graph, {name: x for name, x in CONSTANTS.items() if name in graph})
    (tmp_path / "model.onnx").write_bytes(source)
    if graph is GENAI:
        (tmp_path / "genai_config.json").write_text('{"model": {"decoder": {"head_size": 16}}}')
    tokens = np.arange(90)[None] * 7 % 50
    feeds = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
    feeds |= {
        f"past_key_values.0.{x}": np.zeros((1, 2, 0, 16), np.float32) for x in ("key", "value")
    }
    feeds |= {"position_ids": np.arange(90)[None]} if graph is OPTIMUM else {}
    code = f"""
        import sys, cinter
        sys.modules["torch"] = None
        generator, tokens = cinter.Generator(sys.argv[1]), {tokens[0].tolist()}
        print([generator.logits(x).tolist() for x in (tokens[:70], tokens[70:71], tokens[71:])])
    """
    logits = json.loads(command.python(code, tmp_path))
    np.testing.assert_allclose(
        logits, runtime(onnx.load_from_string(source), feeds)[0][0, [69, 70, 89]], 0, 2e-5
    )

    generator = cinter.Generator(tmp_path)
    plan = generator.model.explain("plan")
    assert "_split(" in plan
    assert "_append(" in plan
    assert "length, 50]" not in plan  # Only the last token has logits.
    with pytest.raises(cinter.Error, match="no tokenizer"):
        generator.generate("a")


def test_a_folder_with_no_decoder_is_refused(tmp_path):
    with pytest.raises(
        cinter.Error, match="expected a transformers checkpoint, or one ONNX decoder"
    ):
        cinter.Generator(tmp_path)
    (tmp_path / "model.onnx").write_bytes(
        model_bytes("(int64[b,n] input_ids) => (y) { y = Neg (input_ids) }")
    )
    with pytest.raises(cinter.Error, match="it has no cache"):
        cinter.Generator(tmp_path)


@pytest.mark.parametrize("place", ["beside", "below", "apart"])
def test_weights_that_change_are_read_again(place, tmp_path):
    folder = tmp_path / "model"
    data = tmp_path / "data" if place == "apart" else folder
    location = "weights/w.bin" if place == "below" else "w.bin"
    folder.mkdir()
    (data / location).parent.mkdir(exist_ok=True)
    model = onnx.load_from_string(
        model_bytes(OPTIMUM, {name: CONSTANTS[name] for name in ("table", "head")})
    )
    head = next(x for x in model.graph.initializer if x.name == "head")
    onnx.external_data_helper.set_external_data(head, location)
    head.ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())

    def logits_with(weights):
        weights.tofile(data / location)
        options = {"data_dir": data} if place == "apart" else {}
        return cinter.Generator(folder, **options).logits([5, 6, 7])

    np.testing.assert_array_equal(logits_with(CONSTANTS["head"]), -logits_with(-CONSTANTS["head"]))
