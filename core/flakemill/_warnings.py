"""Warnings that point at the caller's line, however deep in this package they arise."""

import sys
import warnings


def warn(message: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("flakemill."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


class Once:
    given = False

    def warn(self, message: str) -> None:
        if not self.given:
            self.given = True
            warn(message)
