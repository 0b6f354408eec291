"""Warning classes, so that callers can filter ours alone."""

import inspect
import os
import warnings
from types import FrameType


class WilksWarning(UserWarning):
    """The base of every warning from wilks."""


class ConvergenceWarning(WilksWarning):
    """A fit stopped before it reached a maximum."""


class DataWarning(WilksWarning):
    """The data are usable, but probably not what the caller meant."""


def calling_frame() -> tuple[FrameType | None, int]:
    """The first frame outside wilks, and how many of ours lie within it."""
    package = os.path.dirname(__file__) + os.sep
    frame, depth = inspect.currentframe(), 0
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str, category: type[WilksWarning]) -> None:
    """Warn, blaming the first caller outside wilks."""
    warnings.warn(message, category, stacklevel=calling_frame()[1])
