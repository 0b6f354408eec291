"""The one description of a mixture model: a block over the columns, and the caller's options."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from wilks._arrays import Floats
from wilks._compiled.threads import Workers
from wilks._text import counted
from wilks.mixture._settings import Options
from wilks.mixture.blocks.base import Block, Parameters
from wilks.mixture.blocks.choice import choose_block
from wilks.mixture.blocks.limits.families import through_limits
from wilks.mixture.blocks.limits.limits import Limits
from wilks.mixture.blocks.limits.reading import censor, limits_of, why_no_limits
from wilks.mixture.blocks.product.block import ProductBlock
from wilks.mixture.components import Component, Uniform
from wilks.mixture.constraints import SizeFloor
from wilks.mixture.core._family import Family, Starts
from wilks.mixture.core._search import Search
from wilks.mixture.data._input import read_table
from wilks.mixture.data._kept import Kept, keep_observations
from wilks.mixture.data._reduction import read_sample
from wilks.mixture.data._resolution import resolution_by_column
from wilks.mixture.data._sample import Sample
from wilks.mixture.margins.choice import require_effect


@dataclass(frozen=True, kw_only=True)
class Settings(Options):
    """The options, once the columns have their block."""

    block: Block
    limits: Limits | None = None

    @classmethod
    def of(cls, options: Options, block: Block, **changes: Any) -> "Settings":
        given = {field.name: getattr(options, field.name) for field in fields(Options)}
        given["limits"] = options.limits if isinstance(options, Settings) else None
        return cls(block=block, **given | changes)

    @property
    def signature(self) -> str:
        own = self.block.signature
        signed = self._signed(self.block.name, own and (own, self.membership.weights))
        if covariates := self.membership.covariates:
            signed += f", membership={covariates.digest}"
        return f"{signed}, bounds={self.limits.pairs}" if self.limits else signed

    def with_covariance(self, code: str) -> "Settings":
        return replace(self, block=self.block.with_covariance(code))

    def starts_for(self, k: int, *, penalised: bool = False) -> int:
        """The starts of a search for k components."""
        default = self.block.n_starts(k, penalised)
        return default if default == 1 else self.n_starts or default

    def count_parameters(self, k: int) -> int:
        weights = self.membership.count_parameters(k) + self.membership.count_slopes(k)
        return self.block.count_parameters(k) + weights

    def obstacle(self, sample: Sample, k: int) -> str | None:
        """Why k components cannot be fitted to the sample, if they cannot."""
        if self.limits and (reason := why_no_limits(self.block, self.limits.ends, sample.names)):
            return reason
        if sample.responses is not None and k > sample.n_rows:
            return (
                f"There are {k} classes to estimate from only {sample.n_rows:,} subjects or rows. "
                "Ask for fewer classes."
            )
        reason = self.block.obstacle(sample, self, k) or self.membership.obstacle(k, sample.total)
        free = sum(not kind._is_fixed for kind in self.block.templates(k))
        too_many = free > (sample.total if sample.floored else sample.n_rows)
        if too_many and not (reason and sample.is_discrete.all()):
            return (
                f"There are {free} components to estimate but only "
                f"{counted(sample.n_rows, 'distinct row')}. Ask for fewer components."
            )
        return reason

    def search(
        self,
        sample: Sample,
        k: int,
        n_starts: int,
        *,
        penalty: float = 0.0,
        workers: Workers | None = None,
        rough: bool = False,
    ) -> tuple[Family, Search]:
        """A family for up to k components, and a search of up to `n_starts` starts over it.

        If `rough`, the family is able to screen starts in single precision.
        """
        block = self._whole(sample)
        family = block.family(sample, self, k, penalty, workers)
        family.shortcut = block.shortcut(family, sample, workers, rough=rough)
        starts = self.starts(family, sample)
        return family, Search(family, starts, n_starts, self.max_iter, self.tol)

    def starts(self, family: Family, sample: Sample) -> Starts:
        """Fresh starts for a family that `search` made."""
        return self._whole(sample).starts(family, sample, self)

    def evaluator(self, sample: Sample, k: int) -> Family:
        """A family that classifies and simulates."""
        return self._whole(sample).evaluator(k, sample.incomplete)

    def _whole(self, sample: Sample) -> Block:
        """The block, with the limits and the membership in its compiled families."""
        limited = through_limits(self.block, self.limits, sample.centre, sample.has_scattered_gaps)
        return ProductBlock.weighted_by(limited, self.membership)

    def support(self, sample: Sample) -> Floats:
        """The open range (d, 2) of each stored column, which rounding must not leave or enter."""
        support = self.block.support
        if self.limits is None:
            return support
        return np.where(
            np.isinf(self.limits.ends), support, self.limits.ends - sample.centre[:, None]
        )

    def start_at(self, sample: Sample, components: Sequence[Component], weights: Any) -> Parameters:
        """A mixture's parameters, as a start."""
        values = self.block.values_of(components, sample.centre)
        return Parameters.plain(weights, values)


def read_data(
    x: Any, options: Options, covariance: str | None, sample_weight: Any, data: Any = None
) -> tuple[Sample, Settings]:
    """The sample, and the options completed from it. `x` may be a `Table`."""
    kept = keep_rows(x, options, sample_weight, data)
    return read_kept(kept, options, choose_block(options, kept.table, kept.frequency, covariance))


def keep_rows(x: Any, options: Options, sample_weight: Any, data: Any) -> Kept:
    """The rows to fit, with any covariates set aside. `data` may hold those."""
    table = read_table(x)
    if options.membership.formula:
        from wilks.mixture.membership.covariates import set_aside  # It imports pandas.

        table = set_aside(table, options.membership.formula, data)
    elif data is not None:
        raise ValueError(
            "data holds the columns of a formula, and there is none. Leave it out, or pass "
            "membership='~ ...', or a regression such as 'y ~ x' as the first argument."
        )
    return keep_observations(table, sample_weight, options.ignores_missing)


def with_membership(sample: Sample, settings: Settings, frame: Any) -> tuple[Sample, Settings]:
    """Both, with any covariates of `membership`. `frame` has them for the source's kept rows."""
    membership = settings.membership
    if membership.formula is None:
        return sample, settings
    from wilks.mixture.membership.covariates import read_covariates

    assert sample.source is not None
    if membership.covariates is None:
        covariates = read_covariates(membership.formula, frame, sample.source.frequency)
    else:
        covariates = membership.covariates.for_rows(frame, sample.source.frequency)
    settings = replace(settings, membership=replace(membership, covariates=covariates))
    return sample.beside(covariates.patterns, covariates.pattern_of), settings


def read_kept(kept: Kept, options: Options, block: Block) -> tuple[Sample, Settings]:
    """`read_data`, once the rows and the block are chosen."""
    table = kept.table
    _require_a_scale(options, block)
    if options.membership.formula and any(isinstance(kind, Uniform) for kind in options.kinds):
        raise ValueError("Uniform components take no membership. Leave one or the other out.")
    data, block = block.encode(table, options.ignores_missing, kept.frequency)
    ends, notes = censor(data, kept.frequency, options.bounds, block)
    block.require_support(data, table)
    resolution = resolution_by_column(
        options.resolution, table.names or range(block.d), block.roles
    )
    sample = read_sample(data, kept.frequency, resolution, roles=block.roles, ends=ends)
    require_effect(sample, options)
    assert sample.source is not None
    source = replace(sample.source, n=table.n_given, index=table.index, kept=table.rows)
    sample = replace(sample, notes=(*kept.notes, *notes, *sample.notes), source=source)
    limits = None if ends is None else limits_of(sample, ends, block.support[:, 0])
    settings = Settings.of(options, block, resolution=resolution, limits=limits)
    return with_membership(sample, settings, table.covariates)


def _require_a_scale(options: Options, block: Block) -> None:
    if isinstance(options.constraint, SizeFloor | None):
        return
    kinds = [part for kind in block.templates(len(options.kinds)) for part in kind._factors]
    if not any("scale" in kind.parameters.values() for kind in kinds):
        raise ValueError(
            f"{options.constraint!r} bounds a scale, and {block.name} components have none. Leave "
            "constraint out."
        )
