"""A job on a local Ray cluster, whose first worker to reach the middle is killed."""

import os
import signal
import sys
from pathlib import Path

import cinter
import numpy as np
import ray
import small_models

ROWS = 400


class Doomed(cinter.ray.Predictor):
    def __call__(self, batch):
        if ROWS // 2 in batch["id"] and not Path(os.environ["MARK"]).exists():
            Path(os.environ["MARK"]).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        threads = np.full(len(batch["id"]), self.model._keywords["threads"])
        return super().__call__(batch) | {"threads": threads}


os.environ["MARK"] = str(Path("killed").resolve())
model = cinter.load(small_models.layer(external=True), threads=8)
for path in Path().glob("layer.*"):
    path.unlink()
ray.init(
    address="local",
    num_cpus=6,
    include_dashboard=False,
    _node_ip_address="127.0.0.1",
    _temp_dir=sys.argv[1],
    object_store_memory=200_000_000,
)
x = small_models.rows(ROWS)["x"]
table = [{"id": i, "features": row} for i, row in enumerate(x)]
results = (
    ray.data.from_items(table, override_num_blocks=20)
    .map_batches(
        Doomed,
        fn_constructor_kwargs={"model": model, "columns": {"x": "features"}, "keep": ["id"]},
        compute=ray.data.ActorPoolStrategy(size=2),
        num_cpus=2,
        batch_size=10,
    )
    .take_all()
)
ray.shutdown()

assert Path("killed").exists()
results.sort(key=lambda row: row["id"])
assert [(row["id"], row["threads"]) for row in results] == [(i, 2) for i in range(ROWS)]
expected = np.tanh(x.astype(np.float64) @ small_models.weights())
np.testing.assert_allclose([row["y"] for row in results], expected, atol=1e-5)
print("every row came once")
