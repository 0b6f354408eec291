"""Normal columns under one of the 14 covariance models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from wilks._arrays import Floats
from wilks._compiled.threads import Workers
from wilks._text import counted, listed
from wilks.mixture._settings import Options
from wilks.mixture.blocks.base import Block, Unseen, moments_of, starts_for
from wilks.mixture.blocks.gaussian import models
from wilks.mixture.blocks.gaussian._incomplete import IncompleteGaussian
from wilks.mixture.blocks.gaussian._kernels import sweep_for
from wilks.mixture.blocks.gaussian._starts import GaussianStarts
from wilks.mixture.blocks.gaussian._steps import Gaussian
from wilks.mixture.blocks.gaussian.coordinates import Coordinates
from wilks.mixture.blocks.natural.shortcut import natural_shortcut
from wilks.mixture.components import FREE_NORMAL, Component, Normal, normal_estimates
from wilks.mixture.constraints import ShrinkingFloor
from wilks.mixture.core._family import Family, Shortcut, Starts
from wilks.mixture.core._rows import MISSING
from wilks.mixture.data._input import Columns, Table, read_columns
from wilks.mixture.data._sample import Role, Sample
from wilks.mixture.errors.chart import Chart
from wilks.mixture.identification.masks import Undetermined
from wilks.mixture.identification.normals import of_normals

# The search holds up to 200 copies of the covariances.
_MOST_COVARIANCE_ENTRIES = 5_000_000


def join(means: Floats, covariances: Floats) -> Floats:
    """The values of k components: each one's covariance, then its mean about the centre."""
    return np.hstack([covariances.reshape(len(means), -1), means])


@dataclass(frozen=True, kw_only=True, eq=False)
class GaussianBlock(Block):
    """Normals with nothing fixed."""

    model: str

    @classmethod
    def claim(cls, options: Options, d: int, covariance: str | None) -> Self | None:
        if not options.plain_normals:
            return None
        model = models.model_code(covariance or "VVV", d)
        # Only univariate blocks hold their scales in logs, as the shrinking floor needs.
        in_logs = model == "V" and isinstance(options.constraint, ShrinkingFloor)
        return None if in_logs else cls(d=d, model=model)

    @classmethod
    def of_law(cls, components: Sequence[Component]) -> Self | None:
        d = components[0]._columns
        normal = all(isinstance(component, Normal) for component in components)
        return cls(d=d, model="VVV") if normal and d > 1 else None

    @property
    def name(self) -> str:
        return self.model

    @property
    def covariance(self) -> str:
        return self.model

    def with_covariance(self, code: str) -> Self:
        return replace(self, model=code)

    @property
    def roles(self) -> tuple[Role, ...]:
        return (Role.CENTRED,) * self.d

    def encode(
        self, table: Table, missing: bool, frequency: Floats | None = None
    ) -> tuple[Columns, Self]:
        return read_columns(table, missing=missing), self

    def family(
        self,
        sample: Sample,
        options: Options,
        k: int,
        penalty: float,
        workers: Workers | None,
        kind: type[Gaussian] = Gaussian,
        widen: float = 1.0,
    ) -> Family:
        """`widen` multiplies the floors for rounded data."""
        least_scale = np.exp(options.least_log_scale(sample.total))
        family = (IncompleteGaussian if sample.incomplete else kind)(
            sweep_for(self.d),
            self.model,
            k,
            sample.spreads,
            np.maximum(widen * sample.least_scales, least_scale) ** 2,
            options.has_size_floor,
            options.ratio,
            penalty,
            workers,
        )
        if curves := sample.uneven_floors(least_scale, widen):
            family.use_uneven_floors(curves)
        return family

    def shortcut(
        self, family: Any, sample: Sample, workers: Workers | None, *, rough: bool
    ) -> Shortcut:
        return natural_shortcut(family, workers, rough=rough, has_gaps=sample.incomplete)

    def starts(self, family: Any, sample: Sample, options: Options) -> Starts:
        return GaussianStarts(family, options.seed, sample.column_order)

    def evaluator(self, k: int, incomplete: bool) -> Family:
        kind, zeros = IncompleteGaussian if incomplete else Gaussian, np.zeros(self.d)
        return kind(sweep_for(self.d), "VVV", k, zeros, zeros, False, 0.0, 0.0, None)

    def n_starts(self, k: int, penalised: bool) -> int:
        return starts_for(k, smooth=penalised or models.has_equal_covariances(self.model))

    @property
    def default_penalty(self) -> float:
        return 0.0 if models.has_equal_covariances(self.model) else self.d + 1.0

    def count_parameters(self, k: int) -> int:
        return models.count_parameters(self.model, self.d, k) - (k - 1)

    def obstacle(self, sample: Sample, options: Options, k: int) -> str | None:
        return _obstacle(sample, self.model, k)

    def no_maximum(self, sample: Sample) -> str:
        return _no_maximum(sample, self.model)

    def why_not_within(self, other: Block, k: int) -> str | None:
        if type(other) is not type(self):
            return super().why_not_within(other, k)
        if models.is_nested(self.model, k, other.covariance or ""):
            return None
        return f"Covariance model {other.covariance} does not contain {self.model}."

    def undetermined(
        self, sample: Sample, options: Options, k: int, unseen: Unseen
    ) -> Undetermined | None:
        return of_normals(sample, self.model, unseen(True)) if sample.incomplete else None

    def moments(self, values: Floats, centre: Any) -> tuple[Floats, Floats]:
        """For one fit or a stack."""
        d = self.d
        covariances = values[..., : d * d].reshape(*values.shape[:-1], d, d)
        return values[..., d * d : d * d + d] + centre, covariances

    def components(self, values: Floats, centre: Floats) -> list[Component]:
        return list(map(Normal._fitted, *self.moments(values, centre)))

    def values_of(self, components: Sequence[Component], centre: Floats) -> Floats:
        means, covariances = moments_of(components)
        return join(means - centre, covariances)

    def templates(self, k: int) -> Sequence[Component]:
        return [FREE_NORMAL] * k

    def estimates(self, values: Floats, centre: Floats, names: Sequence[Any]) -> list[Floats]:
        return list(normal_estimates(*self.moments(values, centre)).swapaxes(0, 1))

    def chart(self, values: Floats, sample: Sample) -> Chart:
        coordinates = Coordinates(self.model, *self.moments(values, 0.0))

        def curvature(rows: slice, weights: Floats) -> Floats:
            return coordinates.curvature(sample.columns[: self.d, rows], weights)

        return Chart.of(
            lambda steps: join(*coordinates.moved(steps)),
            len(values),
            coordinates.shared,
            means=np.arange(len(coordinates.shared)) < self.d,
            groups=coordinates.groups,
            curvature=None if sample.incomplete else curvature,
        )

    def distances(self, ours: Floats, j: int, others: Floats) -> Floats:
        (mean, covariance), (means, covariances) = (self.moments(v, 0.0) for v in (ours[j], others))
        variances = np.diag(covariance)
        ratios = np.diagonal(covariances, axis1=2, axis2=3) / variances
        return np.asarray(((means - mean) ** 2 / variances + 0.5 * np.log(ratios) ** 2).sum(axis=2))

    def units(self, values: Floats) -> Floats:
        scales = np.sqrt(np.diagonal(self.moments(values, 0.0)[1], axis1=1, axis2=2))
        return join(scales, scales[:, :, None] * scales[:, None])


def _obstacle(sample: Sample, model: str, k: int) -> str | None:
    """Why this model cannot be fitted to the sample, if it cannot."""
    d, rows = sample.d, sample.total
    if k * d * d > _MOST_COVARIANCE_ENTRIES:
        return (
            f"{k} covariance matrices of {d} columns exceed the limit of "
            f"{_MOST_COVARIANCE_ENTRIES:,} entries. Use fewer components or columns."
        )
    if sample.floored:
        return None
    if rows < (needed := models.rows_needed(model, d, k)):
        smaller = models.UNIVARIATE if d == 1 else ("VVI", "EEE", "EEI", "EII")
        possible = [other for other in smaller if rows >= models.rows_needed(other, d, k)]
        remedies = ["fewer components" if k > 1 else "more rows"]
        if possible:
            remedies.append(f"a smaller covariance model: {listed(possible)} would fit")
        return (
            f"Too few rows: {counted(k, 'component')} of model {model} in {counted(d, 'column')} "
            f"need at least {needed}, and the data have {rows:g}. Use {', or '.join(remedies)}."
        )
    if not models.is_diagonal(model) and sample.collinear:
        return (
            f"The data are collinear: {sample.collinear} are linear functions of one another, so "
            "every full covariance is singular. Drop one of them, or use a diagonal model such as "
            "'VVI'."
        )
    return None


def _no_maximum(sample: Sample, model: str) -> str:
    """Why a fit to incomplete rows ended singular, and what to do about it."""
    rows = sample.columns[:, : sample.n_rows]
    if models.is_diagonal(model):
        cause = "some column has so few values that the components fit them exactly"
        remedy = "Drop the columns with the most gaps,"
    else:
        counts = np.ones(sample.n_rows) if sample.frequency is None else sample.frequency
        complete = counts[: sample.n_rows][rows.max(axis=0) < MISSING].sum()
        cause = (
            "the rows that have some set of columns together lie on a plane, and a covariance "
            f"collapses onto it ({complete:g} of {sample.total:g} rows have all {sample.d} columns)"
        )
        remedy = (
            "Use a diagonal model such as 'VVI', drop columns that are redundant or have many gaps,"
        )
    return (
        f"With these missing values the likelihood of model {model} has no maximum: {cause}. "
        f"{remedy} or bound the scales with constraint=Floor(scale)."
    )
