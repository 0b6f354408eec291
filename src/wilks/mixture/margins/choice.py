"""Which columns `margins` applies to, and which calls it rules out."""

from wilks.mixture._settings import Options
from wilks.mixture.data._sample import Sample


def mapped_columns(sample: Sample, options: Options) -> list[int]:
    """The columns whose replicates are mapped onto the observed values."""
    if options.margins == "auto":
        return [c for c, rounding in enumerate(sample.rounding) if rounding.is_item]
    is_all = options.margins == "observed"
    return [c for c in range(sample.d) if is_all and not sample.is_discrete[c]]


def margins_signature(sample: Sample, options: Options) -> str:
    """What a checkpoint compares. It is empty where replicates are the model's own."""
    columns = mapped_columns(sample, options)
    return f", margins={columns}" if columns else ""


def require_effect(sample: Sample, options: Options) -> None:
    """Raise if the caller chose margins for columns that have no such choice."""
    if options.margins != "auto" and sample.is_discrete.all():
        raise ValueError(
            f"margins={options.margins!r} applies to continuous components, and every column here "
            "is fitted as discrete. Leave it out, or pass family='normal'."
        )


def require_testable(sample: Sample, null: Options, alternative: Options) -> None:
    """Raise unless replicates with the null's margins can calibrate a test for more components."""
    columns = mapped_columns(sample, null)
    if columns != mapped_columns(sample, alternative):
        raise ValueError(
            f"The null was fitted with margins={null.margins!r} and the alternative with "
            f"{alternative.margins!r}. Refit both with the same."
        )
    if not columns or sample.d > 1:
        return
    if sample.rounding[0].is_item:
        raise ValueError(
            "One column with so few levels cannot show classes, since one class fits any shares of "
            "them. Add more items. With margins='model' the test asks instead whether those shares "
            "are a rounded sample of the components."
        )
    raise ValueError(
        "With margins='observed', every replicate of one column is the data themselves, so there "
        "is nothing to test. Add more columns, or leave margins out."
    )
