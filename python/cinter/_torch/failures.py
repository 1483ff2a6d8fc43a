"""Tells a failure to compile that PyTorch can make up for from one that the user has to see."""

import textwrap

from cinter._core import Builder, Error
from cinter._load import _Options, compile
from cinter._torch.precision import options_for
from cinter._torch.rules import UnsupportedError

# These name what a part holds, or run the user's code on it. PyTorch could honour none of them.
_OPTIONS_ON_THE_PROGRAM = ("groups", "passes", "loop_passes", "dump")
# What a fault in a translation raises. Any other may be a signal handler's, to cancel compiling.
_FAULTS_IN_PYTHON = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)
_LONGEST_CAUSE = 160


def is_limit_or_fault(error: Exception) -> bool:
    """False where the machine lacks something, compiling was cancelled, or a check failed."""
    if isinstance(error, Error):
        return error.kind in ("bad_input", "internal")
    return isinstance(error, (UnsupportedError, *_FAULTS_IN_PYTHON))


def are_sound(options: _Options) -> bool:
    """False if the options or the environment, and not a part's ops, may be why it failed.

    A wrong option and an unsupported program are errors of one kind. But a wrong option, such as
    an unknown target or one whose compiler is missing, fails with the simplest program too.
    """
    if any(options.get(name) for name in _OPTIONS_ON_THE_PROGRAM):
        return False
    builder = Builder()
    builder.output("y", -builder.input("x", "f32", [1]))
    program = builder.build()
    try:
        compile(program, **options_for(program, options))
    except Error:
        return False
    return True


def cause_of(error: Exception) -> str:
    """On one short line."""
    is_worded = isinstance(error, Error | UnsupportedError)
    text = str(error) if is_worded else f"internal error: {error!r}"
    return textwrap.shorten(text, _LONGEST_CAUSE, placeholder=" ...")
