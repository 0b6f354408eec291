"""The unrolled likelihood of short patterns agrees with the general one."""

import numpy as np
import pandas as pd
import pytest

from wilks import covariance
from wilks.covariance.dense._likelihood import Likelihood
from wilks.covariance.dense._short import Short


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ 0 + (1 | id)", {}),
        ("y ~ t + (t | id)", {"method": "ml"}),
        ("y ~ t + u + (t | id)", {"group": "arm"}),
        ("y ~ t + (t + u || id)", {}),
        ("y ~ u + (1 | id)", {"weights": "w"}),
    ],
)
def test_it_agrees_with_the_general_likelihood(formula, options):
    rng, (ids, t) = np.random.default_rng(0), np.divmod(np.arange(240), 6)
    y = rng.normal(rng.normal(size=40)[ids] * (1 + t / 3))
    # Half the subjects share their design, and so are compressed.
    data = pd.DataFrame({"id": ids, "t": t, "u": np.where(ids < 20, t**2, rng.normal(size=240))})
    data = data.assign(y=y, arm=ids % 2, w=1.0 + t % 2)[(ids < 20) | (rng.random(240) < 0.6)]
    solution = covariance.fit(formula, data, subject="id", **options)._solution.dense
    layout, p = solution.layout, len(solution.beta)
    quick = layout.likelihood(0, p, solution.restricted)
    assert type(quick) is Short
    slow = Likelihood(
        layout, layout.parts[0], solution.model.form.entries(), p, solution.restricted
    )
    for theta in solution.theta, solution.model.start(0.3):
        found = (own.evaluate(theta, information=True) for own in (quick, slow))
        for ours, theirs in zip(*found, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-10)
    assert quick.evaluate(-solution.theta)[0] == np.inf
