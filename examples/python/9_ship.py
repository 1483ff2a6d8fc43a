"""Ship a Hugging Face checkpoint: choose its precision by evidence, and call it from C."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

CHECKPOINT, BUDGET = "sentence-transformers/all-MiniLM-L6-v2", 0.03
TEXTS = [
    "The train to the coast leaves at a quarter past nine.",
    "Water boils at a lower temperature on a high mountain, because the air is thinner there.",
    "Please close the window.",
    "Nobody expected the old bridge to stand for another winter, and yet it did.",
    "How do I reset my password?",
    "The invoice for March was paid twice, so we will refund one of the payments by Friday.",
]
home = Path(tempfile.mkdtemp())


def cinter(*arguments: object) -> Any:
    command = [sys.executable, "-m", "cinter", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, cwd=home, stdout=subprocess.PIPE).stdout)


# 1. The graph. With the pooling inside it, the error is measured on what the program will use.
class Embedder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(CHECKPOINT)

    def forward(self, ids: torch.Tensor) -> dict[str, torch.Tensor]:
        tokens = self.encoder(ids).last_hidden_state
        return {"embedding": torch.nn.functional.normalize(tokens.mean(1))}


embedder, tokenizer = Embedder().eval(), AutoTokenizer.from_pretrained(CHECKPOINT)
samples = [tokenizer(text, return_tensors="pt").input_ids for text in TEXTS]
length = torch.export.Dim("length", max=512)
graph = torch.export.export(embedder, (samples[0],), dynamic_shapes=({1: length},))
torch.export.save(graph, home / "embedder.pt2")

# 2. The evidence: inputs like those of production, and what PyTorch makes of them.
for folder in "in", "expected":
    (home / folder).mkdir()
for i, ids in enumerate(samples):
    np.save(home / f"in/{i}_ids.npy", ids.numpy())
    np.save(home / f"expected/{i}_embedding.npy", embedder(ids)["embedding"].detach().numpy())

# 3. The precision. Where i8 is past the budget, the check finds layers to keep in f32.
options = ["--precision", "i8"]
evidence = ["--input-dir", "in", "--expected-dir", "expected", "--max-error", str(BUDGET)]
report = cinter("check", "embedder.pt2", *evidence, *options)
print(f"In i8, the error is {report['outputs'][0]['rms']:.4f}")
if not report["ok"]:
    kept, error = report["remedy"]["keep_f32"], report["remedy"]["error"]
    print(f"With {len(kept)} of {len(report['layers'])} layers in f32, it is {error:.4f}")
    options += ["--keep-f32", ",".join(kept)]

# 4. The library, and a C program that finds it beside itself.
cinter("compile", "embedder.pt2", "-o", "embedder.so", *options)
print("It has kernels for", cinter("inspect", "embedder.so")["cpus"])
source = Path(__file__).resolve().parents[1] / "c" / "embed.c"
link = ["cc", "-I.", str(source), "embedder.so", "-Wl,-rpath,$ORIGIN", "-o", "embed"]
subprocess.run(link, cwd=home, check=True)

# 5. Another machine needs those two files, and glibc. QEMU stands in for one with an older CPU.
for machine in [], ["qemu-x86_64", "-cpu", "Haswell"]:
    command = [*machine, str(home / "embed"), *map(str, samples[2][0].tolist())]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    cpu, *numbers = printed.split()
    cosine = np.array(numbers, float) @ np.load(home / "expected/2_embedding.npy")[0]
    print(f"With the kernels for {cpu}, the cosine with PyTorch's embedding is {cosine:.5f}")
    assert cosine > 1 - BUDGET**2
shutil.rmtree(home)
