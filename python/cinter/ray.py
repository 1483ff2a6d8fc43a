"""Runs a model over a Ray dataset."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

from cinter import _load
from cinter._core import Error, Model, Program

__all__ = ["Predictor"]


class Predictor:
    """A class for `Dataset.map_batches`, which each worker makes once.

    It runs on as many threads as the worker has CPUs, and at least one.

    Args:
        model: A `Model` or a `Program`, which travels with the job, or a path that each worker has.
        columns: For an input that has no column of its own name, the column to read.
        keep: Columns to pass on beside the outputs.
        options: Those of `cinter.load`.
    """

    def __init__(
        self,
        model: Model | Program | str | os.PathLike[str],
        columns: Mapping[str, str] | None = None,
        keep: Sequence[str] = (),
        options: Mapping[str, Any] | None = None,
    ) -> None:
        worker: Any = ray.get_runtime_context()
        share = worker.get_assigned_resources().get("CPU", 1)
        chosen = {"threads": max(int(share), 1), **(options or {})}
        if isinstance(model, Model):
            load, arguments = _load._pack(model, **chosen)
            self.model = load(*arguments)
        elif isinstance(model, Program):
            self.model = _load.compile(model, **chosen)
        else:
            self.model = _load.load(model, **chosen)
        self._columns = {port.name: port.name for port in self.model.inputs} | dict(columns or {})
        self._keep = list(keep)

    def __call__(self, batch: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        for column in {*self._columns.values(), *self._keep}.difference(batch):
            raise Error(f"there is no column '{column}': the columns are {', '.join(batch)}")
        feeds = {name: _dense(name, batch[column]) for name, column in self._columns.items()}
        return {column: batch[column] for column in self._keep} | self.model.run(feeds)


def _dense(name: str, column: NDArray[Any]) -> NDArray[Any]:
    """Ray gives a column of lists as an array of objects."""
    if column.dtype != object:
        return column
    if len({np.shape(row) for row in column}) > 1:
        raise Error(f"input '{name}': the rows of a batch differ in shape, so pad them first")
    return np.stack(list(column))
