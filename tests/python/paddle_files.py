"""Writes Paddle models in both formats, and what Paddle makes of them.

`python paddle_files.py FOLDER NAME...` fills FOLDER/FORMAT/NAME/ with the model and `runs.pickle`,
a list of inputs and named outputs. It has a process to itself, since Paddle and PyTorch can't
share one.
"""

import contextlib
import pickle
import sys
from pathlib import Path

import numpy as np
import paddle
from paddle_cases import CASES

from bench.trials import paddle_models as models
from bench.trials.paddle_legacy import old_format


class Decoder(paddle.nn.Layer):
    """Paddle turns its Python into `if`, `while` and an array."""

    def __init__(self):
        super().__init__()
        self.cell = paddle.nn.GRUCell(4, 4)

    def forward(self, x):
        state, steps = paddle.zeros_like(x), []
        for turn in range(paddle.shape(x)[0] + 2):
            _, state = self.cell(x, state)
            if turn % 2 == 0:
                state = state * 2
            steps.append(state)
        while x.abs().sum() < 100:
            x = x * 3
            if x.max() > 30:
                break
        return paddle.stack(steps, 1), x


class Greedy(paddle.nn.Layer):
    """It feeds its tokens back, and writes their scores into a tensor that it made beforehand."""

    def __init__(self):
        super().__init__()
        self.words, self.cell = paddle.nn.Embedding(4, 4), paddle.nn.LSTMCell(4, 4)

    def forward(self, x):
        batch, state = paddle.shape(x)[0], (x, x * 2)
        tokens, scores = paddle.zeros([batch, 1], "int64"), paddle.zeros([batch, 7, 4])
        for turn in range(paddle.to_tensor(7)):
            row, state = self.cell(self.words(tokens[:, -1]), state)
            scores[:, turn, :] = row
            tokens = paddle.concat([tokens, row.argmax(1).unsqueeze(1)], 1)
            if (tokens[:, -1] == 3).all():
                break
        return scores, tokens


class Gate(paddle.nn.Layer):
    """It has a buffer, an assertion, a variable that one branch defines and an early return."""

    def __init__(self):
        super().__init__()
        self.register_buffer("offsets", paddle.arange(4, dtype="float32"))
        self.register_buffer("gains", paddle.ones([4]) * 2, persistable=False)

    def forward(self, x):
        if x.shape[0] > 2:
            assert paddle.shape(x)[0] < 5
            last = x[-1]
            x = x + last
        if x.sum() > 0:
            return x * self.gains
        return x - self.offsets


FORMATS = {"json": contextlib.nullcontext, "pdmodel": old_format}
SIZES = [{"n": 2, "h": 7, "w": 8}, {"n": 3, "h": 10, "w": 5}]
MODELS = {
    "resnet50": models.resnet50(64),
    "mobilenet_v3": models.mobilenet_v3(64),
    "encoder": models.encoder(2, 64),
    "recogniser": models.recogniser(32),
    "decoder": models.Recipe(Decoder, (None, 4)),
    "greedy": models.Recipe(Greedy, (None, 4)),
    "gate": models.Recipe(Gate, (None, 4)),
}


def draw(rng, dtype, shape):
    return rng.standard_normal(shape, "f") if dtype == "float32" else rng.integers(0, 5, shape)


def write_case(name, folder):
    function, inputs, _ = CASES[name]
    types = {key: t if isinstance(t, tuple) else ("float32", t) for key, t in inputs.items()}
    main, startup = paddle.static.Program(), paddle.static.Program()
    paddle.seed(0)
    with paddle.static.program_guard(main, startup):
        feeds = [
            paddle.static.data(key, [-1 if size in SIZES[0] else size for size in shape], dtype)
            for key, (dtype, shape) in types.items()
        ]
        results = function(*feeds)
    executor = paddle.static.Executor()
    executor.run(startup)
    prefix = str(folder / "model")
    paddle.static.save_inference_model(prefix, feeds, [*results.values()], executor, program=main)

    rng = np.random.default_rng(0)
    for sizes in SIZES:
        feed = {
            key: draw(rng, dtype, [sizes.get(size, size) for size in shape])
            for key, (dtype, shape) in types.items()
        }
        # A scope would keep the elements of an array from one run to the next.
        with paddle.static.scope_guard(paddle.static.Scope()):
            saved, _, fetches = paddle.static.load_inference_model(prefix, executor)
            yield feed, dict(zip(results, executor.run(saved, feed, fetches), strict=True))


def write_model(name, folder):
    recipe = MODELS[name]
    net = models.seeded(recipe)
    for x in recipe.draw(1, 24), recipe.draw(3, 41):
        yield {"x": x}, dict(enumerate(models.outputs(net, x)))
    models.save(net, recipe, folder / "model")


def main(root, *names):
    for suffix, guard in FORMATS.items():
        for name in names or [*CASES, *MODELS]:
            if name in CASES and CASES[name][2] not in (None, suffix):
                continue
            (folder := Path(root, suffix, name)).mkdir(parents=True)
            (paddle.disable_static if name in MODELS else paddle.enable_static)()
            with guard(), paddle.utils.unique_name.guard():
                runs = list((write_model if name in MODELS else write_case)(name, folder))
            (folder / "runs.pickle").write_bytes(pickle.dumps(runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
