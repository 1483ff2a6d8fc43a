"""The PyTorch front end. It only translates: ATen's ops become calls of the shared composite ops.

`backend` serves `torch.compile`, and `exported` serves `cinter.from_torch`.
"""

# Importing a family of ops fills its rows of the table.
from cinter._torch import elementwise, indexing, layers, reductions, shapes, sources, windows

__all__ = ["elementwise", "indexing", "layers", "reductions", "shapes", "sources", "windows"]
