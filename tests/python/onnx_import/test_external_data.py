"""A model of over 2 GB, laid out as a Hugging Face cache has it."""

import cinter
import numpy as np
import onnx
from onnx_text import model_bytes
from single_nodes import normal

ROWS, WIDTH = 1_100_000, 1024


def test_weights_past_four_gigabytes_behind_links(tmp_path):
    """The table's file is sparse, and only the rows that a run gathers are ever read."""
    graph = """(int64[n] ids) => (float[n, 8] y) {
        rows = Gather (table, ids)  y = MatMul (rows, w)
    }"""
    model = onnx.load_from_string(model_bytes(graph))
    ids = np.int64([0, 2**19 - 1, 2**19, 2**20, ROWS - 1])
    rows, w = normal(len(ids), WIDTH), normal(WIDTH, 8)
    end = ROWS * WIDTH * 4
    for name, shape, offset in [("table", [ROWS, WIDTH], 0), ("w", w.shape, end)]:
        tensor = model.graph.initializer.add(
            name=name, dims=shape, data_type=onnx.TensorProto.FLOAT
        )
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="model.onnx_data")
        tensor.external_data.add(key="offset", value=str(offset))

    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    (blobs / "a").write_bytes(model.SerializeToString())
    with (blobs / "b").open("wb") as data:
        for offset, array in [*zip(ids * WIDTH * 4, rows, strict=True), (end, w)]:
            data.seek(offset)
            data.write(array.tobytes())
    (snapshot / "model.onnx").symlink_to("../../blobs/a")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/b")

    y = cinter.load(snapshot / "model.onnx").run({"ids": ids})["y"]
    np.testing.assert_allclose(y, rows.astype(np.float64) @ w, rtol=1e-4, atol=1e-4)
