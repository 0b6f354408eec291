"""Against mclust's fits of real data."""

import numpy as np

from tests.reference import needs_reference, read_cases, read_table
from wilks import mixture

pytestmark = needs_reference
CASES = [case for case in read_cases("mixture/cases.json") if case["family"] == "gaussian"]


def data_of(case):
    return read_table(f"mixture/{case['data']}")[case["columns"]]


def test_parameter_counts_and_likelihoods():
    fits = [mixture.fit(data_of(c), c["k"], covariance=c["covariance"]) for c in CASES]
    assert [fit.n_params for fit in fits] == [case["n_params"] for case in CASES]
    for field, slack, share in ("loglik_default", 0.001, 0.97), ("loglik_best_regular", 0.01, 0.9):
        pairs = [(fit.loglik, case[field]) for fit, case in zip(fits, CASES, strict=True)]
        assert np.mean([ours >= theirs - slack for ours, theirs in pairs if theirs]) >= share


def test_default_search_is_close_to_a_thorough_one():
    gaps = [
        mixture.lrt(x, k, n_starts=200, n_boot=1).statistic - mixture.lrt(x, k, n_boot=1).statistic
        for x in map(data_of, {case["data"]: case for case in CASES}.values())
        for k in (1, 2, 3)
    ]
    assert np.mean(np.abs(gaps) <= 1) >= 0.75


def test_poisson_and_binomial_likelihoods():
    for case in read_cases("mixture/cases.json"):
        if case["family"] != "gaussian":
            data = data_of(case)
            family = mixture.Binomial(data["trials"]) if case["family"] == "binomial" else "poisson"
            fit = mixture.fit(data.iloc[:, 0], case["k"], family=family)
            assert (fit.n_params, fit.loglik >= case["loglik_best"] - 0.001) == (
                case["n_params"],
                True,
            )
