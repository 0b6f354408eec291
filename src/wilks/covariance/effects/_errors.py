"""Which method gives a fit's standard errors and degrees of freedom."""

import numpy as np

from wilks._arguments import choice
from wilks.covariance._solve import Solution
from wilks.covariance.dense._layout import LINKS, WITH_X, M

KENWARD_ROGER, SATTERTHWAITE = "kenward-roger", "satterthwaite"
# In the compiled loops' units of roughly 0.1 ns.
_NOTICEABLE_WORK = 5e9
# With this many subjects for each covariance parameter the two methods agree; see
# benchmarks/calibration/real/wald.py.
_AMPLE_SUBJECTS = 100


def read_errors(errors: str | None, restricted: bool) -> str | None:
    """The caller's choice, or None for the default."""
    if errors is None:
        return None
    errors = choice("errors", errors, [KENWARD_ROGER, SATTERTHWAITE])
    if errors == KENWARD_ROGER and not restricted:
        raise ValueError(
            "Kenward-Roger errors are defined for REML fits only. Use method='reml', or keep "
            "method='ml' with errors='satterthwaite'."
        )
    return errors


def default_errors(solution: Solution) -> str:
    """Kenward-Roger under REML, unless it would be slow and change nothing."""
    if not solution.restricted or (is_slow(solution) and has_ample_subjects(solution)):
        return SATTERTHWAITE
    return KENWARD_ROGER


def is_slow(solution: Solution) -> bool:
    """Whether Kenward-Roger's three or so gradients for each parameter would be noticed."""
    m, with_x, links = solution.layout.patterns[:, [M, WITH_X, LINKS]].T.astype(float)
    p, q = len(solution.beta), solution.rank
    gradient = (links > 0) @ (1000 + m * m * (100 + m)) + (with_x * m) @ (p * (m + p)) + p**3
    return bool(3 * q * gradient + 20 * q**3 > _NOTICEABLE_WORK)


def has_ample_subjects(solution: Solution) -> bool:
    """In every group, and at every visit if visits or lags have parameters of their own."""
    model, study = solution.model, solution.model.study
    if len(model.form.lower) > 2:
        counts = np.bincount(study.occasions.codes * len(model.group_labels) + model.groups)
    else:
        counts = np.bincount(model.subject_groups)
    return bool(counts[counts > 0].min() - len(solution.beta) >= _AMPLE_SUBJECTS * model.per_group)
