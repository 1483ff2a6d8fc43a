"""Measures Cinter beside its peers in the ways that a race of steady runs leaves out."""

import argparse

from bench.trials import (
    accuracy,
    decoding,
    estimates,
    lone_ops,
    paddle_inference,
    precision,
    provider,
    shapes,
    startup,
    training,
    upkeep,
    zoo,
)

TRIALS = {
    "startup": startup.first_results,
    "cache": startup.warm_loads,
    "growth": startup.growth,
    "precision": precision.precisions,
    "accuracy": accuracy.on_published_weights,
    "calls": upkeep.calls,
    "memory": upkeep.memory,
    "threads": upkeep.threads,
    "shapes": shapes.symbolic_beside_exact,
    "decoding": decoding.tokens,
    "estimates": estimates.beside_measurements,
    "training": training.steps,
    "zoo": zoo.beside_peers,
    "ops": lone_ops.beside_onnxruntime,
    "provider": provider.beside_load,
    "libraries": provider.in_libraries,
    "paddle": paddle_inference.beside_paddle,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.trials", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TRIAL", help=", ".join(TRIALS))
    names = parser.parse_args().names or list(TRIALS)
    if unknown := [name for name in names if name not in TRIALS]:
        parser.error(f"'{unknown[0]}' is no trial; --help lists them")
    for name in names:
        print(f"\n{name}: {TRIALS[name].__doc__}")
        for line in TRIALS[name]():
            print(f"  {line}", flush=True)
