"""Renders a chat template, in the environment that transformers gives one.

Importing transformers for this would take longer than all the rest of a second start.
"""

import datetime
import functools
import json
import re
from collections.abc import Mapping
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from cinter._core import Error


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


@functools.cache
def _compiled(template: str) -> jinja2.Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = lambda form: datetime.datetime.now().strftime(form)
    # A `generation` block only marks the assistant's words, for training.
    template = re.sub(r"({%[-+]?\s*(?:end)?)generation(\s*[-+]?%})", r"\1with\2", template)
    return environment.from_string(template)


def render(template: str, messages: object, special_tokens: Mapping[str, Any]) -> str:
    """The messages, and then the start of the assistant's answer."""
    given = {"messages": messages, "tools": None, "documents": None, "add_generation_prompt": True}
    try:
        return _compiled(template).render({**special_tokens, **given})
    except (jinja2.TemplateError, TypeError, ValueError) as error:
        raise Error(f"the chat template refuses the messages: {error}") from error
