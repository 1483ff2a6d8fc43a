"""Turns prompts into tokens, and tokens into text, by Hugging Face's libraries."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from cinter._core import Error

Prompt: TypeAlias = str | Sequence[Mapping[str, Any]]

_VOCABULARIES = "tokenizer.json", "tokenizer.model", "vocab.json", "spiece.model"
_UNFINISHED = "\N{REPLACEMENT CHARACTER}"


def save_tokenizer(model: Path, entry: Path) -> None:
    """Has transformers settle what the model's tokenizer is, if it has one."""
    if not any((model / name).exists() for name in _VOCABULARIES):
        return
    from transformers import AutoTokenizer

    try:
        tokenizer: Any = AutoTokenizer.from_pretrained(model, trust_remote_code=False)
        tokenizer.backend_tokenizer.save(str(entry / "tokenizer.json"), pretty=False)
    except Exception as error:
        raise Error(f"{model}: can't read its tokenizer: {error}") from error
    template = tokenizer.get_chat_template() if tokenizer.chat_template else None
    chat = {"template": template, "special_tokens": tokenizer.special_tokens_map}
    (entry / "chat.json").write_text(json.dumps(chat))


class Tokenizer:
    def __init__(self, entry: Path) -> None:
        import tokenizers

        self._tokenizer = tokenizers.Tokenizer.from_file(str(entry / "tokenizer.json"))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        chat = json.loads((entry / "chat.json").read_text())
        self._template: str | None = chat["template"]
        self._special: dict[str, Any] = chat["special_tokens"]

    def encode(self, prompt: Prompt, *, as_it_is: bool = False) -> list[int]:
        """`as_it_is` adds no special tokens. Nor are any added to what a template writes."""
        text = prompt if isinstance(prompt, str) else self._rendered(prompt)
        try:
            text.encode()
        except UnicodeError as error:
            raise Error(f"the prompt is no valid text: {error}") from None
        adds = isinstance(prompt, str) and not as_it_is
        tokens = self._tokenizer.encode(text, add_special_tokens=adds).ids
        return list(tokens or self._tokenizer.encode(self._special.get("bos_token", "")).ids)

    def _rendered(self, messages: object) -> str:
        if (
            not isinstance(messages, Sequence)
            or not messages
            or not all(isinstance(each, Mapping) and "role" in each for each in messages)
        ):
            raise Error("a prompt is a str, or a list of dicts with a 'role' and a 'content'")
        if self._template is None:
            raise Error("the model has no chat template: give it a str to continue")
        from cinter._generate.chat import render

        return render(self._template, messages, self._special)

    def decode(self, tokens: Iterable[int], before: Sequence[int]) -> Iterator[str]:
        """The text of `tokens`, in whole characters. Its first space depends on those `before`."""
        window, start, shown = list(before), len(before), self._text(before)
        for token in tokens:
            window.append(token)
            text = self._text(window)
            whole = text.rstrip(_UNFINISHED)
            if len(whole) <= len(shown):
                continue
            yield whole[len(shown) :]
            shown = whole
            if whole == text:
                window = window[start:]
                start, shown = len(window), self._text(window)

    def _text(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(tokens), skip_special_tokens=True))
