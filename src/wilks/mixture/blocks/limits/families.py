"""The compiled families of a block whose columns have limits."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from wilks._arrays import Booleans, Floats
from wilks._compiled.threads import Workers
from wilks.mixture._settings import MOST_COMPONENTS, Options
from wilks.mixture.blocks.base import Block
from wilks.mixture.blocks.gaussian._incomplete import IncompleteGaussian
from wilks.mixture.blocks.gaussian.block import GaussianBlock
from wilks.mixture.blocks.gaussian.models import is_diagonal
from wilks.mixture.blocks.limits._column import LimitedColumn
from wilks.mixture.blocks.limits._kernels import kernel_for, tails_kernel
from wilks.mixture.blocks.limits._normal import LimitedGaussian
from wilks.mixture.blocks.limits.limits import Limits
from wilks.mixture.blocks.limits.quadrature import quadrature
from wilks.mixture.blocks.natural.shortcut import natural_shortcut
from wilks.mixture.blocks.product.block import Part, ProductBlock
from wilks.mixture.blocks.univariate._interface import normaliser
from wilks.mixture.components import FAMILIES, Normal, SkewT, Uniform
from wilks.mixture.core._family import Family, Shortcut, Starts
from wilks.mixture.data._sample import Sample


def takes_limits(block: Block) -> Booleans:
    """For each column: whether its components are normal, or of one column with a smooth tail."""
    if isinstance(block, ProductBlock):
        able = np.zeros(block.d, bool)
        for columns, part in block.parts:
            able[list(columns)] = takes_limits(part)
        return able
    if isinstance(block, GaussianBlock):
        return np.ones(block.d, bool)
    smooth = (
        kind in FAMILIES.values() and not kind.discrete and kind is not Uniform
        for kind in {type(component) for component in block.templates(MOST_COMPONENTS)}
    )
    return np.full(block.d, block.d == 1 and all(smooth))


def with_exact_tails(block: Block) -> Block:
    """A law's block, in which a lone normal column needs no quadrature."""
    if isinstance(block, ProductBlock):
        parts = (Part(columns, with_exact_tails(part)) for columns, part in block.parts)
        return ProductBlock(d=block.d, parts=tuple(parts))
    is_normal = all(type(kind) is Normal for kind in block.templates(MOST_COMPONENTS))
    return GaussianBlock(d=1, model="V") if is_normal and block.d == 1 else block


def through_limits(block: Block, limits: Limits | None, centre: Floats, scattered: bool) -> Block:
    """The block, but for `family`, `starts` and `evaluator`, which respect the limits.

    Their kernel needs no factorisation for a pattern of gaps, so it also serves `scattered` ones.
    """
    if isinstance(block, ProductBlock) and (limits or scattered):
        parts = []
        for columns, part in block.parts:
            own = limits and limits.of_columns(columns)
            parts.append(Part(columns, through_limits(part, own, centre[list(columns)], scattered)))
        return ProductBlock(d=block.d, parts=tuple(parts))
    if scattered and isinstance(block, GaussianBlock) and not is_diagonal(block.model):
        limits = limits or Limits.open(block.d)
    return block if limits is None else cast(Block, _LimitedBlock(block, limits, centre))


class _LimitedBlock:
    def __init__(self, block: Block, limits: Limits, centre: Floats) -> None:
        self._block, self._limits, self._centre = block, limits, centre
        self._ends, self._cuts = limits.ends - centre[:, None], limits.cuts - centre[:, None]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._block, name)

    def family(
        self, sample: Sample, options: Options, k: int, penalty: float, workers: Workers | None
    ) -> Family:
        block = self._block
        if isinstance(block, GaussianBlock):
            inner = block.family(sample, options, k, penalty, workers, IncompleteGaussian)
            return self._normal(inner, k, is_diagonal(block.model), sample.incomplete)
        return self._column(lambda: block.family(sample, options, k, penalty, None))

    def shortcut(
        self, family: Any, sample: Sample, workers: Workers | None, *, rough: bool
    ) -> Shortcut | None:
        if not isinstance(self._block, GaussianBlock):
            return None
        diagonal = is_diagonal(self._block.model)
        limits = self._ends, self._cuts, tails_kernel().address if diagonal else 0
        return natural_shortcut(
            family.starter, workers, rough=rough, has_gaps=sample.incomplete, limits=limits
        )

    def starts(self, family: Any, sample: Sample, options: Options) -> Starts:
        return self._block.starts(family.starter, sample, options)

    def evaluator(self, k: int, incomplete: bool) -> Family:
        block = self._block
        if isinstance(block, GaussianBlock):
            return self._normal(block.evaluator(k, True), k, is_diagonal(block.model), incomplete)
        return self._column(lambda: block.evaluator(k, incomplete))

    def _normal(self, inner: Family, k: int, diagonal: bool, has_gaps: bool) -> Family:
        kernel, order = kernel_for(self._block.d, k, diagonal), self._limits.order
        return LimitedGaussian(inner, kernel, diagonal, self._ends, self._cuts, order, has_gaps)

    def _column(self, make: Callable[[], Family]) -> Family:
        positive, spread = self._block.support[0, 0] == 0, self._limits.spreads[0]
        has_cliff = any(isinstance(kind, SkewT) for kind in self._block.templates(1))
        rules = [
            quadrature(cut, side, spread, positive=positive, has_cliff=has_cliff)
            for side, cut in enumerate(self._cuts[0])
            if np.isfinite(cut)
        ]
        nodes, log_widths = map(np.array, zip(*rules, strict=True))
        return LimitedColumn(
            make(), make(), self._ends, self._cuts, nodes, log_widths, normaliser().address
        )
