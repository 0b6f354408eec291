"""Warning classes, so that callers can filter ours alone."""

import inspect
import os
import warnings


class WilksWarning(UserWarning):
    """The base of every warning from wilks."""


class ConvergenceWarning(WilksWarning):
    """A fit stopped before it reached a maximum."""


class DataWarning(WilksWarning):
    """The data are usable, but probably not what the caller meant."""


def warn(message: str, category: type[WilksWarning]) -> None:
    """Warn, blaming the first caller outside wilks."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
