"""Against nlme, lme4, mmrm and RLRsim on real data."""

import functools

import numpy as np
import pytest

import wilks
from tests.reference import needs_reference, read_cases, read_table
from wilks import covariance

pytestmark = needs_reference
CASES = {
    case["id"]: case
    for name in ("cases", "extra_cases")
    for case in read_cases(f"covariance/{name}.json")
}
TESTS = read_cases("covariance/tests.json")


@functools.cache
def fit_of(name, errors=None):
    case = CASES[name]
    options = {key: case.get(key) for key in ("subject", "time", "structure", "random", "method")}
    if "factors" in case:
        options["time"] = case["factors"]
    if "components" in case:
        options |= {
            "structure": None,
            "random": dict.fromkeys(case["components"], "~ 1"),
        }
    data = read_table(f"covariance/{case['data']}")
    return covariance.fit(case["formula"], data, errors=errors, **options)


def test_every_kind_of_case_was_read():
    assert {case["method"] for case in CASES.values()} == {"ml", "reml"}
    assert any("p_exact_f" in case for case in TESTS)
    assert any("p_exact_f" not in c and "rlrsim" in c and "independent" in c["null"] for c in TESTS)


@pytest.mark.parametrize("name", CASES)
def test_fits(name):
    fit, case = fit_of(name), CASES[name]
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-4)
    counts = fit.n_cov_params, fit.n_mean_params, fit.n_obs, fit.n_rows
    assert counts == tuple(
        case[key] for key in ("n_cov_params", "n_mean_params", "n_subjects", "n_rows")
    )


@pytest.mark.parametrize("case", TESTS, ids=lambda case: case["id"])
def test_statistics_and_pvalues(case):
    fits = fit_of(case["null"]), fit_of(case["alternative"])
    test = wilks.lrt(*fits, reference="chi2" if case["reference"] == "chi2" else "chi-bar")
    assert test.statistic == pytest.approx(case["statistic"], abs=2e-4)
    assert test.pvalue == pytest.approx(case["p_value"], rel=1e-3)
    if "p_exact_f" in case:
        assert wilks.lrt(*fits).pvalue == pytest.approx(case["p_exact_f"], rel=1e-5)
    elif "rlrsim" in case and "independent" in case["null"]:
        exact, theirs = wilks.lrt(*fits, n_boot=400_000, rng=0), case["rlrsim"]
        assert exact.reference == "exact"
        assert exact.pvalue == pytest.approx(theirs["p_value"], abs=3.5 * theirs["mc_se"])


def test_a_variance_beside_another_gets_the_f_test_value():
    fits = fit_of("pastes-inner_only-reml"), fit_of("pastes-nested-reml")
    test = wilks.lrt(*fits, reference="normal", n_boot=40_000, rng=0)
    assert test.pvalue == pytest.approx(0.1926, abs=0.006)


def test_inference_matches_mmrm():
    """The expected values are from mmrm 0.3.18 and emmeans."""
    data = read_table("covariance/fev_data.csv")
    options = {"subject": "USUBJID", "time": "AVISIT", "structure": "unstructured"}
    options["errors"] = "satterthwaite"
    close = functools.partial(np.testing.assert_allclose, rtol=5e-4)
    table = fit_of("fev_data-ar1-reml", "satterthwaite").coef_table()
    close(table.loc["ARMCD[T.TRT]", ["estimate", "se", "df"]], [3.630532, 1.159570, 505.0405])
    fit = covariance.fit("FEV1 ~ FEV1_BL + RACE + SEX + ARMCD * AVISIT", data, **options)
    means = fit.marginal_means("ARMCD", by="AVISIT")[["estimate", "se", "df"]]
    close(means.iloc[[0, 7]], [[33.24370, 0.735104, 144.2436], [52.84001, 1.173627, 132.2929]])
    differences = fit.marginal_differences("ARMCD", by="AVISIT")[["estimate", "se", "df"]]
    close(
        differences.iloc[[0, 3]], [[3.983290, 1.045404, 142.3210], [4.404001, 1.660487, 132.8789]]
    )
    joint = fit.wald(np.eye(12)[9:])
    close([joint.statistic, joint.df, joint.pvalue], [0.435843, 149.3047, 0.727666])
    by_arm = covariance.fit("FEV1 ~ RACE + SEX + ARMCD * AVISIT", data, group="ARMCD", **options)
    assert (by_arm.loglik, by_arm.n_cov_params) == (pytest.approx(-1689.3442, abs=1e-3), 20)
