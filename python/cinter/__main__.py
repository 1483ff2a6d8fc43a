"""The commands `cinter` and `cinter-conformer`, which are written in C++ but for `generate`."""

import os
import signal
import sys
from collections.abc import Callable

from cinter import _core


def _run(command: Callable[[list[bytes]], int]) -> int:
    # Python's own handling would hold Ctrl-C until the command is done, and ignore a closed pipe.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return command([os.fsencode(argument) for argument in sys.argv])


def main() -> int:
    if sys.argv[1:2] == ["generate"]:
        from cinter._generate import command

        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        return command.main(sys.argv[2:])
    return _run(_core.main)


def conformer() -> int:
    return _run(_core.conformer_main)


if __name__ == "__main__":
    sys.exit(main())
