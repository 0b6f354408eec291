"""What the plots share."""

from typing import Any

try:
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError("Plots need matplotlib. Install wilks with its 'plot' extra.") from error

__all__ = ["GREY", "Axes", "axes", "literal", "require"]

GREY = "0.75"


def axes(ax: Axes | None, xlabel: object, ylabel: object) -> Axes:
    """The caller's axes or a new figure's, labelled."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel))
    return ax


def literal(label: object) -> str:
    """A caller's label, which matplotlib will neither read as mathematics nor hide in a legend."""
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def require(value: Any, attribute: str, wanted: str) -> None:
    if not hasattr(type(value), attribute):
        raise TypeError(f"This plot takes {wanted}, not a {type(value).__name__}.")
