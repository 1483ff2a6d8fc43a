"""Runs a Python program with `cinter.patch_onnxruntime()` in force."""

import argparse
import runpy
import sys
import types
from pathlib import Path
from typing import get_args

from cinter import Error, patch_onnxruntime
from cinter._load import Precision


def _main() -> None:
    parser = argparse.ArgumentParser(
        "python -m cinter.accelerate",
        usage="%(prog)s [OPTION...] (SCRIPT | -m MODULE) [ARG...]",
        description="Runs a program whose sessions of ONNX Runtime use Cinter.",
    )
    parser.add_argument("--threads", type=int, help="by default, as each session asks")
    parser.add_argument("--precision", default="f32", choices=get_args(Precision))
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="a module to run")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="a file to run")
    args = parser.parse_args()
    # argparse ends the first list at a "--", which is the program's to see.
    sys.argv = (args.module or []) + args.script
    if not sys.argv:
        parser.error("give a script, or -m and a module")
    if args.module is None and not Path(sys.argv[0]).is_file():
        parser.error(f"there is no file {sys.argv[0]!r}")
    try:
        patch_onnxruntime(threads=args.threads, precision=args.precision)
    except (Error, ImportError) as error:
        parser.error(str(error))

    # As in Python itself, the program stays `__main__` while its threads and exit handlers run.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    if args.module:
        runpy._run_module_as_main(sys.argv[0])  # type: ignore[attr-defined]
        return
    script = Path(sys.argv[0])
    if not sys.flags.safe_path:
        sys.path[0] = str(script.resolve().parent)
    main.__file__ = str(script.absolute())
    exec(compile(script.read_bytes(), main.__file__, "exec"), vars(main))


if __name__ == "__main__":
    _main()
