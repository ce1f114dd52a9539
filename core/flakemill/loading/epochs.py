"""Counts epochs for a loader and for the sampler or stream that it reads."""

import warnings
from collections.abc import Iterator
from typing import TypeVar

from flakemill._arguments import whole_number

T = TypeVar("T")


class Epochs:
    """Each pass is a new epoch, until the caller chooses one."""

    def __init__(self) -> None:
        self.number = 0
        self.chosen = False
        self._begun = False

    def choose(self, epoch: int) -> None:
        self.number, self.chosen = whole_number(epoch, "epoch", least=0), True

    def restore(self, number: int, chosen: bool) -> None:
        self.number, self._begun = number, False
        self.chosen |= chosen

    def begin_pass(self) -> int:
        self.end_pass()  # the last one may have been abandoned
        self._begun = True
        return self.number

    def end_pass(self) -> None:
        if self._begun and not self.chosen:
            self.number += 1
        self._begun = False


def warning_if_empty(batches: Iterator[T], cause: str) -> Iterator[T]:
    for first in batches:
        yield first
        yield from batches
        return
    warnings.warn(f"this epoch has no batch on this rank: {cause}", stacklevel=2)
