"""What a rejection means when rating scales are fitted as latent classes."""

from collections.abc import Callable

from wilks.mixture._model import Settings


def if_rejected(settings: Settings) -> Callable[[], tuple[str, ...]] | None:
    """The notes for a test of several items that were taken as ordinal by default."""
    is_default = settings.by_column is not None and not settings.by_column
    return (
        _independence if is_default and settings.block.column_kinds.count("ordinal") > 1 else None
    )


def _independence() -> tuple[str, ...]:
    return (
        "Ordinal items are taken as independent within a class, so items that merely correlate "
        "also reject. covariance='VVV' asks whether there are classes beyond correlation.",
    )
