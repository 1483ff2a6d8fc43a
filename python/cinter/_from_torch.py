"""The one public way into the PyTorch front end, which imports PyTorch only when it is called."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from cinter._core import Error, Model, Program
from cinter._load import _Options, compile

if TYPE_CHECKING:
    import torch


def from_torch(
    module: "torch.nn.Module | torch.export.ExportedProgram",
    example_inputs: "torch.Tensor | Sequence[Any] | Mapping[str, Any] | None" = None,
    *,
    dynamic_shapes: Any = None,
    **options: Unpack[_Options],
) -> Model:
    """Compiles a PyTorch module, with a copy of its weights as they are now.

    Args:
        module: A module, or what `torch.export.export` has made of one.
        example_inputs: The module's arguments, in order or by name.
        dynamic_shapes: The sizes that vary, as for `torch.export.export`.
        options: Those of `load`.
    """
    from cinter._torch import exported

    return compile(exported.program_of(module, example_inputs, dynamic_shapes), **options)


def read_pt2(path: Path) -> Program:
    """The extension calls this for a `.pt2` file. PyTorch unpickles parts of it."""
    try:
        import torch  # noqa: F401
    except ImportError:
        raise Error(f"{path}: reading this takes PyTorch: pip install torch") from None
    from cinter._torch import exported

    try:
        return exported.program_of(exported.load(path), None, None)
    except Error as error:
        raise Error(f"{path}: {error}") from None
