"""One engine: `python -m bench.generation.worker ENGINE THREADS`.

It writes a line of JSON once it has its first token. Each line that it then reads gives a prompt's
length and a count of steps, which it answers with their times, their loss and its peak memory.
"""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.generation.files import GENAI, GGUF, MODEL, TOKENS

CONTEXT = 2048


class Engine(NamedTuple):
    reset: Callable[[], object]
    logits: Callable[[Sequence[int]], Any]


def cinter_on(model: str | Path, threads: int, precision: Any) -> Engine:
    import cinter

    generator = cinter.Generator(model, precision=precision, threads=threads)
    return Engine(generator.reset, generator.logits)


def genai(threads: int) -> Engine:
    import onnxruntime_genai as og

    config = og.Config(str(GENAI))
    config.overlay(
        json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}})
    )
    model = og.Model(config)
    parameters = og.GeneratorParams(model)
    parameters.set_search_options(max_length=CONTEXT)
    generator = og.Generator(model, parameters)

    def logits(tokens: Sequence[int]) -> Any:
        generator.append_tokens(np.array(tokens, np.int32))
        return generator.get_logits()[0, -1]

    return Engine(lambda: generator.rewind_to(0), logits)


def llama_cpp(threads: int) -> Engine:
    import llama_cpp as library

    llama = library.Llama(
        str(GGUF),
        n_ctx=CONTEXT,
        n_threads=threads,
        n_threads_batch=threads,
        flash_attn=True,
        verbose=False,
    )

    def logits(tokens: Sequence[int]) -> Any:
        llama.eval(tokens)
        last = library.llama_get_logits_ith(llama.ctx, -1)
        return np.ctypeslib.as_array(last, [llama.n_vocab()]).copy()

    return Engine(llama.reset, logits)


ENGINES: dict[str, Callable[[int], Engine]] = {
    "Cinter, i4": lambda threads: cinter_on(MODEL, threads, "i4"),
    "Cinter, GenAI's file": lambda threads: cinter_on(GENAI, threads, "f32"),
    "ONNX Runtime GenAI": genai,
    "llama.cpp": llama_cpp,
}


def peak_bytes() -> int:
    """`getrusage` would count the parent's."""
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


def take_turn(engine: Engine, tokens: list[int], length: int, steps: int) -> dict[str, float]:
    engine.reset()
    start = time.perf_counter()
    logits = engine.logits(tokens[:length])
    reading, decoding, loss = time.perf_counter() - start, 0.0, 0.0
    for token in tokens[length : length + steps]:
        loss += float(np.log(np.exp(logits - logits.max()).sum()) + logits.max() - logits[token])
        start = time.perf_counter()
        logits = engine.logits([token])
        decoding += time.perf_counter() - start
    return {
        "reading": length / reading,
        "decoding": steps / decoding,
        "loss": loss / steps,
        "peak": peak_bytes(),
    }


def serve(name: str, threads: int) -> None:
    # Replies keep the real standard output to themselves, whatever an engine prints.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    tokens = json.loads(TOKENS.read_text())
    engine = ENGINES[name](threads)
    print(json.dumps({"token": int(engine.logits(tokens[:32]).argmax())}), file=replies)
    for line in sys.stdin:
        print(json.dumps(take_turn(engine, tokens, *map(int, line.split()))), file=replies)


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
