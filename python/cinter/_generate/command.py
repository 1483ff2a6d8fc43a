"""`cinter generate`."""

import argparse
import sys
import time
from collections.abc import Sequence
from typing import Any, NoReturn

from cinter._core import Error
from cinter._generate.generator import Generator
from cinter._generate.sampling import Sampler
from cinter._generate.text import Prompt

_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Error(f"{message} (see --help)")


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="cinter generate",
        description="Chat with a language model, or have it continue a text.",
    )
    parser.add_argument(
        "model", metavar="MODEL", help="a name on the Hugging Face hub, or a folder"
    )
    parser.add_argument("--prompt", metavar="TEXT", help="continue this text. Without it, chat")
    parser.add_argument("--precision", default="f32", metavar="f32|f16|bf16|i16|i8|i4")
    parser.add_argument("--threads", type=int, metavar="N", help="by default, one for each CPU")
    parser.add_argument("--no-cache", action="store_true", help="keep nothing for the next start")
    parser.add_argument("--max-new-tokens", type=int, metavar="N")
    parser.add_argument("--temperature", type=float, metavar="T", help="0 is greedy")
    parser.add_argument("--top-k", type=int, metavar="K")
    parser.add_argument("--top-p", type=float, metavar="P")
    parser.add_argument("--seed", type=int, metavar="N")
    return parser.parse_args(arguments)


def _note(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


def _answer(
    generator: Generator, prompt: Prompt, settings: dict[str, Any], text: list[str]
) -> None:
    """Prints each piece and adds it to `text`, which so survives an interruption."""
    start, first = time.perf_counter(), None
    try:
        for piece in generator.stream(prompt, **settings):
            first = first or (time.perf_counter(), len(generator.tokens))
            text.append(piece)
            print(piece, end="", flush=True)
    finally:
        if text:
            print(flush=True)
    if first and (count := len(generator.tokens) - first[1]):
        rate = count / (time.perf_counter() - first[0])
        _note(f"[first token in {first[0] - start:.2f} s, then {rate:.1f} tokens/s]")


def _chat(generator: Generator, settings: dict[str, Any]) -> None:
    messages: list[dict[str, str]] = []
    while True:
        _note("> " if sys.stdin.isatty() else "", end="")
        if not (line := sys.stdin.readline()):
            return
        if not (content := line.removeprefix("\N{BYTE ORDER MARK}").strip()):
            continue
        messages.append({"role": "user", "content": content})
        reply: list[str] = []
        try:
            _answer(generator, messages, settings, reply)
        except KeyboardInterrupt:
            # At a terminal this ends the reply, and at the next prompt the chat.
            if not sys.stdin.isatty():
                raise
        messages.append({"role": "assistant", "content": "".join(reply)})


def main(arguments: Sequence[str]) -> int:
    try:
        given = _parse(arguments)
        names = "max_new_tokens", "temperature", "top_k", "top_p", "seed"
        settings = {name: getattr(given, name) for name in names}
        Sampler.of({}, settings)  # What is wrong with them need not wait for the model.
        _note(f"[loading {given.model}; a first start also exports and compiles it]")
        generator = Generator(
            given.model, precision=given.precision, threads=given.threads, cache=not given.no_cache
        )
        if given.prompt is None:
            _chat(generator, settings)
        else:
            _answer(generator, given.prompt, settings, [])
    except Error as error:
        _note(f"error: {error}")
        return 3 if error.kind == "internal" else 2
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0
