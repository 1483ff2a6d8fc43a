"""Models that Paddle wrote, in Cinter and in Paddle's own engine for inference."""

import contextlib
import functools
import itertools
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bench.answers import mismatch
from bench.engines import environment
from bench.store import Array
from bench.trials.remote import THREADS, Remote, take_turns
from bench.worker import time_calls, time_turn

# The sizes of each recipe, and the dynamic dimensions of each race.
MODELS: dict[str, tuple[tuple[int, ...], list[tuple[int, ...]]]] = {
    "resnet50": ((224,), [(1,), (4,)]),
    "mobilenet_v3": ((224,), [(1,), (4,)]),
    "encoder": ((6, 384), [(1, 128), (4, 128)]),
    "recogniser": ((256,), [(1, 320), (4, 320)]),
}

Engine = Callable[[Array], list[Array]]


def _export(folder: Path, name: str) -> list[tuple[Array, list[Array]]]:
    """Writes both formats. Gives each race's input, and what the layer itself makes of it."""
    from bench.trials import paddle_legacy, paddle_models

    sizes, races = MODELS[name]
    recipe = getattr(paddle_models, name)(*sizes)
    for suffix, guard in ("json", contextlib.nullcontext), ("pdmodel", paddle_legacy.old_format):
        with guard():
            net = paddle_models.seeded(recipe)
            runs = [
                (x, paddle_models.outputs(net, x)) for x in itertools.starmap(recipe.draw, races)
            ]
            paddle_models.save(net, recipe, folder / suffix / "model")
    return runs


@functools.cache
def _cinter(folder: Path) -> dict[str, Engine]:
    import cinter

    model = cinter.load(folder / "json", threads=THREADS, tuning=False)
    return {"cinter": lambda x: list(model.run({"x": x}).values())}


def _predictor(program: Path, onednn: bool) -> Engine:
    from paddle import inference

    config = inference.Config(str(program), str(program.with_suffix(".pdiparams")))
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(THREADS)
    (config.enable_onednn if onednn else config.disable_onednn)()
    predictor = inference.create_predictor(config)
    results = [predictor.get_output_handle(name) for name in predictor.get_output_names()]

    def call(x: Array) -> list[Array]:
        predictor.get_input_handle("x").copy_from_cpu(x)
        predictor.run()
        return [np.asarray(result.copy_to_cpu()) for result in results]

    return call


@functools.cache
def _paddle(folder: Path) -> dict[str, Engine]:
    """Paddle has other passes for each format, and oneDNN does not always win."""
    return {
        f"{suffix}, {library}": _predictor(folder / suffix / f"model.{suffix}", library == "oneDNN")
        for suffix in ("json", "pdmodel")
        for library in ("oneDNN", "MKL")
    }


def _fastest(
    engines: Callable[[Path], dict[str, Engine]], folder: Path, x: Array, expected: list[Array]
) -> str:
    """Of the set-ups, which must all give the layer's answer."""
    seconds = {}
    for name, engine in engines(folder).items():
        got, want = ({str(i): y for i, y in enumerate(ys)} for ys in (engine(x), expected))
        if fault := mismatch(got, want):
            raise RuntimeError(f"{name} disagrees with Paddle's layer: {fault}")
        seconds[name] = statistics.median(time_calls(functools.partial(engine, x), 0.1, 3))
    return min(seconds, key=seconds.__getitem__)


def _turns(
    engines: Callable[[Path], dict[str, Engine]], folder: Path, name: str, x: Array
) -> Callable[[], float]:
    return lambda: time_turn(functools.partial(engines(folder)[name], x))


def beside_paddle() -> Iterator[str]:
    """Paddle's models, beside the fastest set-up of Paddle Inference that gives their answers."""
    writer = Remote()
    ours, theirs = Remote(), Remote(environment("paddle", THREADS))
    for name in MODELS:
        with TemporaryDirectory() as text:
            folder = Path(text)
            for x, expected in writer.call(_export, folder, name):
                for remote, engines in (ours, _cinter), (theirs, _paddle):
                    best = remote.call(_fastest, engines, folder, x, expected)
                    remote.keeping(_turns, engines, folder, best, x)
                mine, other = take_turns([ours, theirs])
                yield (
                    f"{name} {x.shape}: {mine * 1e3:.2f} ms, {other / mine:.2f}x the speed of "
                    f"Paddle's {other * 1e3:.2f} ms ({best})"
                )
