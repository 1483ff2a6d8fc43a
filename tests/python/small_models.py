"""Models for the tests of exporting, caching, pickling and limits."""

from pathlib import Path

import numpy as np
import onnx
from onnx_text import model_bytes

WIDTH = 192
LAYER = f"(float[n,{WIDTH}] x) => (float[n,{WIDTH}] y) {{ h = MatMul (x, w)  y = Tanh (h) }}"
NONZERO = "(float[n] x) => (int64[1,k] y) { y = NonZero (x) }"
ENDLESS = """
    input %go: bool[]
    %y = while(%go, %go, body={
      input %more: bool[]
      output %more
      output %more
    })
    output %y
"""


def weights(seed=0):
    return np.random.default_rng(seed).standard_normal((WIDTH, WIDTH), np.float32) / 16


def rows(count):
    return {"x": np.random.default_rng(count).standard_normal((count, WIDTH), np.float32)}


def layer(path="layer.onnx", seed=0, external=False):
    model = onnx.load_from_string(model_bytes(LAYER, {"w": weights(seed)}))
    data = Path(path).with_suffix(".data")
    data.unlink(missing_ok=True)
    Path(path).unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=external, location=data.name)
    return str(path)


def assert_is_layer(model, seed=0, count=5):
    feeds = rows(count)
    expected = np.tanh(feeds["x"].astype(np.float64) @ weights(seed))
    np.testing.assert_allclose(model.run(feeds)["y"], expected, atol=1e-5)
