"""Tests of the mean come only from a maximum, with the right degrees of freedom."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import wilks
from tests.covariance import naive
from wilks import covariance
from wilks.covariance.effects._satterthwaite import joint_df


def fit(data, formula="y ~ arm * C(t)", **options):
    return covariance.fit(formula, data, **{"subject": "id", "time": "t"} | options)


def sparse_trial(seed):
    return naive.trial(20, range(8), missing=0.2, seed=seed, slope=0).dropna()


def least_eigenvalue(found, data):
    blocks = (found.covariance.loc[rows["t"], rows["t"]] for _, rows in data.groupby("id"))
    return min(np.linalg.eigvalsh(block)[0] for block in blocks)


def test_reml_refuses_a_singular_covariance():
    refusals, smallest = [], []
    for data in map(sparse_trial, range(4)):
        table = covariance.select(
            "y ~ arm + t", data, subject="id", time="t", structures=["cs", "unstructured"]
        )
        refusals += table.failures.values()
        smallest += [least_eigenvalue(found, data) for found in table.fits.values()]
    assert sum("too few subjects" in reason for reason in refusals) >= 2
    assert min(smallest) > 1e-4


def test_reml_refuses_a_correlation_whose_bound_the_mean_hides():
    with pytest.raises(ValueError, match="no maximum"):
        fit(naive.trial(6, missing=0.25, seed=38), structure="cs")


def test_a_singular_replicate_fails():
    found = fit(naive.trial(12, range(5), 0.25, seed=3), "y ~ arm + t", structure="unstructured")
    draws = wilks.bootstrap(found, n_boot=12, rng=0, n_jobs=1)
    kept = draws.replicates[~np.isnan(draws.replicates).all(axis=1), found.n_mean_params :]
    visits = [np.flatnonzero(row) for row in found.fitted.notna().to_numpy().reshape(12, 5)]
    matrices = [naive.structure("unstructured", theta, range(5)) for theta in kept]
    assert draws.n_failed > 0
    assert min(np.linalg.eigvalsh(v[np.ix_(at, at)])[0] for v in matrices for at in visits) > 1e-6


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize("copy", [lambda y: y[0] + y[1], lambda y: 0.0])
def test_a_visit_that_others_determine_is_refused(method, copy):
    wide = naive.trial(60).pivot(index="id", columns="t", values="y")
    wide[4] = copy(wide)
    with pytest.raises(ValueError, match="no maximum"):
        covariance.fit_wide(wide, structure="unstructured", method=method)


@pytest.mark.parametrize(
    "route",
    [
        lambda found: found.coef_table(),
        lambda found: found.wald("arm"),
        lambda found: found.marginal_means("arm"),
        lambda found: found.marginal_differences("arm"),
        lambda found: wilks.bootstrap(found, n_boot=9),
        lambda found: wilks.compare([found]),
        lambda found: wilks.power(fit(sparse_trial(0), structure="cs"), found, n=30),
    ],
)
def test_an_unconverged_fit_gives_no_inference(route):
    with pytest.warns(wilks.ConvergenceWarning):
        found = fit(sparse_trial(0), structure="toeplitzh", max_iter=1)
    assert found.coef_cov.isna().all(axis=None)
    with pytest.raises(ValueError, match="had not converged"):
        route(found)


@pytest.mark.parametrize("size", [20, 1e3, 1e4])
@pytest.mark.parametrize("kind", ["correlated", "scaled"])
def test_nearly_singular_data_keep_the_exact_t_test(kind, size):
    data = naive.trial(12, range(6))
    if kind == "correlated":
        data["y"] += size * np.random.default_rng(0).normal(size=12)[data["id"]]
    else:
        data["y"] *= size ** (data["t"] / 5)
    table = fit(data, structure="unstructured").marginal_differences("arm", by="t")
    exact = [
        stats.ttest_ind(*(arm for _, arm in visit.groupby("arm")["y"])).pvalue
        for _, visit in data.groupby("t")
    ]
    np.testing.assert_allclose(table["df"], 10, rtol=1e-3)
    np.testing.assert_allclose(table["pvalue"], exact, rtol=1e-3)


@pytest.mark.parametrize("options", [{"structure": "unstructured"}, {"random": "~ t"}])
@pytest.mark.parametrize(("scale", "shift"), [(1e55, 0), (1e-55, 0), (1, 1e10)])
def test_extreme_units_change_no_test(options, scale, shift):
    data = naive.trial(30, missing=0.1)
    moved = data.assign(y=data["y"] * scale + shift, t=data["t"] * 86_400 + 1.7e9)
    before, after = (fit(d, **options).wald("arm:C(t)") for d in (data, moved))
    assert (after.pvalue, after.df) == pytest.approx((before.pvalue, before.df), rel=1e-3)


@pytest.mark.parametrize(("seed", "terms"), [(3, "t"), (0, "t + x"), (2, "t + x")])
def test_a_singular_fit_has_the_df_of_its_cholesky_factor(seed, terms):
    """Written as G = L L' with L of G's rank, the estimate is interior."""
    data = naive.trial(12, range(4), seed=seed, slope=0)
    data["y"] = np.random.default_rng(seed).normal(size=48) + data["id"] % 3
    found = fit(data, "y ~ t", random=f"~ {terms}", errors="satterthwaite")
    assert found.on_boundary
    sizes, axes = np.linalg.eigh(found.random_covariance["id"])
    root = (axes * np.sqrt(np.abs(sizes)))[:, sizes > 1e-9]
    z = np.column_stack([np.ones(48), data["t"], data["x"]])
    x, z, point = z[:, :2], z[:, : len(root)], np.append(root, found.parameters)

    def matrix(at):
        loadings = z @ at[:-1].reshape(root.shape)
        return naive.same(data["id"]) * (loadings @ loadings.T) + at[-1] * np.eye(48)

    def variances(at):
        return np.diag(np.linalg.inv(x.T @ np.linalg.solve(matrix(at), x)))

    def loglik(at):
        return naive.loglik(data["y"].to_numpy(), x, matrix(at), True)

    steps = 1e-4 * np.eye(len(point))
    hessian = [
        [
            sum(s * t * loglik(point + s * a + t * b) for s in (1, -1) for t in (1, -1))
            for a in steps
        ]
        for b in steps
    ]
    spread = np.linalg.pinv(np.array(hessian) / -4e-8, rtol=1e-5)
    slopes = optimize.approx_fprime(point, variances, 1e-7)
    expected = 2 * variances(point) ** 2 / np.diag(slopes @ spread @ slopes.T)
    np.testing.assert_allclose(found.coef_table()["df"], expected, rtol=5e-3)


@pytest.mark.parametrize(
    ("dfs", "expected"), [([1.2, 30], 2), ([1, 1], 1), ([4, 10], 5.2), ([7, 7, 7], 7)]
)
def test_the_df_of_an_f_test(dfs, expected):
    assert joint_df(np.array(dfs, dtype=float)) == pytest.approx(expected)


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_aicc_counts_rows(method):
    data = naive.trial(18, range(8))
    fits = [fit(data, structure=name, method=method) for name in ("cs", "unstructured")]
    k, n = (np.array([2, 36]), 144 - 16) if method == "reml" else (np.array([18, 52]), 144)
    expected = [found.aic for found in fits] + 2 * k * (k + 1) / (n - k - 1)
    np.testing.assert_allclose([found.aicc for found in fits], expected)
    np.testing.assert_allclose(wilks.compare(fits, by="aicc").to_frame()["aicc"], expected)


def test_at_picks_levels_and_values():
    found = fit(naive.trial(30, missing=0.1), "y ~ arm * C(t) + x", structure="cs")
    last = found.marginal_differences("arm", by="t").iloc[-1]
    assert found.wald("arm", at={"t": 3}).pvalue == pytest.approx(last["pvalue"])
    assert found.marginal_differences("arm", at={"t": 3})["se"][0] == pytest.approx(last["se"])
    low, high = (found.marginal_means("arm", at={"x": x})["estimate"] for x in (0, 2))
    pd.testing.assert_series_equal(high, low + 2 * found.coef["x"])
