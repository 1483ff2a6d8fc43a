"""Counts what a steady run of a model asks of CUDA, on a mock that runs nothing.

Takes the model's path and its inputs' shapes as JSON, and prints JSON.
"""

import json
import sys

import cinter
from on_mock import calls

LAUNCHES = "kernels", "cublasLtMatmul", "convolutions", "cuMemcpyDtoDAsync_v2"
WAITS = "cuStreamSynchronize", "cuEventSynchronize", "cuCtxSynchronize"

device = cinter.open_device("cuda")
model = cinter.load(sys.argv[1], target="cuda")
shapes = json.loads(sys.argv[2])
feeds = {port.name: device.empty(shapes[port.name], port.dtype) for port in model.inputs}
stream = device.new_stream()
out = model.run(feeds, stream=stream)
for _ in range(2):
    model.run(feeds, out=out, stream=stream)
before = [sum(map(calls, names)) for names in (LAUNCHES, WAITS)]
model.run(feeds, out=out, stream=stream)
report = {
    "launches": sum(map(calls, LAUNCHES)) - before[0],
    "waits": sum(map(calls, WAITS)) - before[1],
    "bytes": calls("bytes"),
    "arena": model.stats.arena_bytes,
    "source": model.explain("cuda"),
}
print(json.dumps(report))
