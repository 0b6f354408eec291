"""Against mclust's and flexmix's fits of real data."""

import pytest

from tests.reference import needs_reference, read_cases, read_table
from wilks import mixture

pytestmark = needs_reference
CASES = {case["id"]: case for case in read_cases("mixture/cases.json")}
GAUSSIAN = [name for name, case in CASES.items() if case["family"] == "gaussian"]
COUNTS = [name for name in CASES if name not in GAUSSIAN]
TABLES = {CASES[name]["data"]: name for name in GAUSSIAN}

# By how much the best of mclust's 31 starts beats the default fit, where it does.
# In these its maximum has a component narrower than the size floor allows:
UNDER_THE_FLOOR = {"galaxies-V-2": 0.1217, "faithful_waiting-V-3": 0.037}
# Here one of its starts found a narrow component of 11 rows, which our search misses:
MISSED = {"faithful_waiting-V-4": 1.4234}
# A test's statistic under 200 starts less that under the default, where they end at other maxima.
SEARCH_GAPS = {("iris.csv", 3): 5.886, ("faithful_waiting.csv", 3): -0.995}


def data_of(case):
    return read_table(f"mixture/{case['data']}")[case["columns"]]


def fit_of(case, **options):
    return mixture.fit(data_of(case), case["k"], covariance=case["covariance"], **options)


def test_the_cases_are_there():
    assert len(GAUSSIAN) >= 150
    assert {CASES[name]["family"] for name in COUNTS} == {"poisson", "binomial"}


@pytest.mark.parametrize("name", GAUSSIAN)
def test_parameter_counts_and_likelihoods(name):
    case = CASES[name]
    fit = fit_of(case)
    assert fit.n_params == case["n_params"]
    shortfall = (UNDER_THE_FLOOR | MISSED).get(name, 0)
    bounds = {"loglik_default": 0, "loglik_best_regular": shortfall}
    # Where mclust has neither, all that it found has a tiny class.
    bounds = {key: slack for key, slack in bounds.items() if case[key]} or {"loglik_best": 0}
    for key, slack in bounds.items():
        assert fit.loglik >= case[key] - slack - 0.001


@pytest.mark.parametrize("name", UNDER_THE_FLOOR)
def test_without_the_size_floor_the_likelihoods_agree(name):
    case = CASES[name]
    assert fit_of(case).constraint_binds
    free = fit_of(case, constraint=mixture.Floor(0.1))
    assert free.loglik == pytest.approx(case["loglik_best_regular"], abs=1e-4)


@pytest.mark.parametrize("name", MISSED)
def test_a_maximum_that_the_search_misses_is_one_of_ours_too(name):
    case = CASES[name]
    best = case["best_parameters"]
    pairs = zip(best["means"], best["covariances"], strict=True)
    start = mixture.Mixture([mixture.Normal(m, covariance=c) for m, c in pairs], best["weights"])
    assert fit_of(case, init=start).loglik == pytest.approx(case["loglik_best_regular"], abs=1e-3)


@pytest.mark.parametrize("k", [1, 2, 3])
@pytest.mark.parametrize("table", TABLES)
def test_the_default_search_finds_what_a_thorough_one_does(table, k):
    x = data_of(CASES[TABLES[table]])
    thorough, usual = (mixture.lrt(x, k, n_starts=n, n_boot=1).statistic for n in (200, None))
    low, high = sorted([0, SEARCH_GAPS.get((table, k), 0)])
    assert low - 0.01 <= thorough - usual <= high + 0.01


@pytest.mark.parametrize("name", COUNTS)
def test_poisson_and_binomial_likelihoods(name):
    case = CASES[name]
    data = data_of(case)
    family = mixture.Binomial(data["trials"]) if case["family"] == "binomial" else "poisson"
    fit = mixture.fit(data.iloc[:, 0], case["k"], family=family)
    assert fit.n_params == case["n_params"]
    # flexmix stops a little short on flat likelihoods.
    assert -0.001 <= fit.loglik - case["loglik_best"] <= 0.01
