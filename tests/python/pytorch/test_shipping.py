"""From a PyTorch module to a library, by `from_torch` or by a `.pt2` file."""

import pickle
from pathlib import Path

import cinter
import numpy as np
import onnx
import pytest
import torch
import transformers
from command import error_of, json_of, output_of, results_of
from onnx_text import model_bytes

pytestmark = pytest.mark.usefixtures("here")
BATCH = {"input": {0: torch.export.Dim("batch")}}


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.GELU()).eval()


def test_what_from_torch_gives_is_exported_with_its_options():
    model = cinter.from_torch(
        network(), torch.ones(2, 32), dynamic_shapes=BATCH, precision="i8", threads=1, check=False
    )
    cinter.export(model, "m.so")
    feeds = {"input": torch.randn(5, 32).numpy()}
    np.testing.assert_equal(cinter.load("m.so").run(feeds), model.run(feeds))
    assert json_of("inspect", "m.so")["precision"] == "i8"


def test_load_and_every_command_take_a_pt2_file():
    module, x = network(), torch.randn(5, 32)
    torch.export.save(torch.export.export(module, (x,), dynamic_shapes=BATCH), "m.pt2")
    expected = module(x[:3]).detach().numpy()
    model = pickle.loads(pickle.dumps(cinter.load("m.pt2")))
    np.testing.assert_allclose(model.run({"input": x[:3].numpy()})["output"], expected, atol=1e-5)
    output_of("compile", "m.pt2", "-o", "m.so")
    np.save("x.npy", x[:3].numpy())
    np.testing.assert_allclose(
        results_of("m.so", "--input", "input=x.npy")["output"], expected, atol=1e-5
    )
    assert json_of("check", "m.pt2", "--precision", "i8")["outputs"][0]["name"] == "output"
    Path("m.pt2").write_bytes(Path("m.pt2").read_bytes()[:500])
    with pytest.raises(cinter.Error, match=r"m\.pt2: this is no file of torch\.export\.save"):
        cinter.load("m.pt2")


def test_a_pt2_file_may_return_a_class_of_transformers():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    module = transformers.BertModel(transformers.BertConfig(num_hidden_layers=1, **sizes)).eval()
    torch.export.save(torch.export.export(module, (torch.ones(1, 4, dtype=torch.int64),)), "m.pt2")
    names = [x["name"] for x in json_of("inspect", "m.pt2")["outputs"]]
    assert names == ["last_hidden_state", "pooler_output"]


def test_load_takes_a_model_proto():
    proto = onnx.load_from_string(model_bytes("(float[1] x) => (float[1] y) { y = Neg (x) }"))
    assert cinter.load(proto).run({"x": np.float32([2])})["y"] == -2


def test_a_checkpoints_folder_gets_advice():
    Path("checkpoint/onnx").mkdir(parents=True)
    for name in "config.json", "tokenizer.json", "model.safetensors":
        Path("checkpoint", name).write_text("{}")
    message = error_of("inspect", "checkpoint")
    assert "torch.export.save" in message
    assert "tokenizer.json" not in message
    Path("checkpoint/onnx/model.onnx").touch()
    assert "name its model: checkpoint/onnx/model.onnx" in error_of("run", "checkpoint")
