import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from tests.covariance import naive
from wilks import covariance
from wilks._structures.definitions import NAMES

TIMES = np.array([0, 1, 2.5, 3])
DATA = naive.trial(30, TIMES, missing=0.15)
SEEN = DATA.dropna()
X = np.column_stack([np.ones(len(SEEN)), SEEN["t"], SEEN["x"]])


def fit(data=DATA, formula="y ~ t + x", **options):
    return covariance.fit(formula, data, **{"subject": "id", "time": "t"} | options)


def over_rows(matrix):
    visits = np.searchsorted(TIMES, SEEN["t"])
    return naive.same(SEEN["id"]) * np.asarray(matrix)[np.ix_(visits, visits)]


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize("name", NAMES)
def test_each_structure_maximises_the_dense_likelihood(name, method):
    found = fit(structure=name, method=method, errors="satterthwaite")

    def loglik(theta):
        v = over_rows(naive.structure(name, theta, TIMES))
        return naive.loglik(SEEN["y"].to_numpy(), X, v, method == "reml")

    assert found.loglik == pytest.approx(loglik(found.parameters), abs=1e-9)
    assert np.abs(optimize.approx_fprime(found.parameters, loglik)).max() < 2e-3
    np.testing.assert_allclose(found.covariance, naive.structure(name, found.parameters, TIMES))
    precision = np.linalg.inv(over_rows(found.covariance))
    np.testing.assert_allclose(found.coef_cov, np.linalg.inv(X.T @ precision @ X))
    np.testing.assert_allclose(found.coef, found.coef_cov.to_numpy() @ X.T @ precision @ SEEN["y"])


@given(st.integers(0, 9_999), st.sampled_from(["1 + t", "1 + t + x"]), st.sampled_from([0, 0.3]))
def test_random_effects_meet_the_conditions_for_a_maximum_on_the_cone(seed, terms, slope):
    """The gradient in G must be negative semidefinite and orthogonal to G."""
    data = naive.trial(12, TIMES, 0.1, seed, slope).dropna()
    data["y"] -= (seed % 2) * 0.8 * data.groupby("id")["y"].transform("mean")
    found = fit(data, "y ~ 1", random=f"~ {terms}", method="ml")
    g = found.random_covariance["id"].to_numpy()
    z = np.column_stack([np.ones(len(data)), data["t"], data["x"]])[:, : len(g)]
    together = naive.same(data["id"])
    v = together * (z @ g @ z.T) + found.parameters[0] * np.eye(len(data))
    assert found.loglik == pytest.approx(naive.loglik(data["y"].to_numpy(), z[:, :1], v, False))
    u = np.linalg.solve(v, found.residuals)
    gradient = z.T @ (together * (np.outer(u, u) - np.linalg.inv(v))) @ z
    assert np.linalg.eigvalsh(gradient).max() < 0.01
    assert np.abs(gradient @ g).max() < 0.01
    assert found.on_boundary == (np.linalg.eigvalsh(g)[0] < 1e-12)


@pytest.mark.parametrize("structure", ["independent", "ar1"])
@pytest.mark.parametrize("group", [None, "arm"])
def test_nested_groups_own_times_and_predictions(structure, group):
    data = (
        naive.trial(24, np.arange(9), missing=0.2, seed=3).dropna().sample(frac=1, random_state=0)
    )
    data["eye"] = np.where(data["x"] > 0, "left", "right")
    data["y"] += np.random.default_rng(0).normal(size=48)[2 * data["id"] + (data["x"] > 0)]
    random = {"id": "~ x", "id:eye": "~ 1"}
    found = fit(data, "y ~ t", structure=structure, random=random, group=group)
    z, x = (np.column_stack([np.ones(len(data)), data[name]]) for name in "xt")
    parts = np.zeros((3, len(data), len(data)))
    for row, arm in enumerate(["control", "drug"] if group else [None]):
        together = naive.same(data["id"]) * ((data["arm"] == arm).to_numpy() if group else 1)
        g, inner = (found.random_covariance[k].loc[arm or slice(None)].to_numpy() for k in random)
        residual = naive.structure(structure, np.atleast_2d(found.parameters)[row], np.arange(9))
        visits = data["t"].astype(int)
        parts += together * np.array(
            [z @ g @ z.T, inner * naive.same(data["eye"]), residual[np.ix_(visits, visits)]]
        )
    assert found.loglik == pytest.approx(
        naive.loglik(data["y"].to_numpy(), x, parts.sum(axis=0), True)
    )
    u = np.linalg.solve(parts.sum(axis=0), found.residuals)
    effects = found.random_effects
    np.testing.assert_allclose(
        (effects["id"].loc[data["id"]] * z).sum(axis=1), parts[0] @ u, atol=1e-8
    )
    eyes = effects["id:eye"].loc[pd.MultiIndex.from_frame(data[["id", "eye"]])]
    np.testing.assert_allclose(eyes["Intercept"], parts[1] @ u, atol=1e-8)
    np.testing.assert_allclose(found.conditional_residuals, parts[2] @ u, atol=1e-8)
    assert (found.normalized_residuals**2).sum() == pytest.approx(u @ parts[2] @ u)
    assert found.residuals.index.equals(data.index)


def test_long_series_with_few_subjects():
    data = naive.trial(3, np.arange(90), missing=0.1, slope=0).dropna()
    found = fit(data, "y ~ t", structure="ar1")
    x, visits = np.column_stack([np.ones(len(data)), data["t"]]), data["t"].astype(int)

    def loglik(theta):
        v = naive.structure("ar1", theta, np.arange(90))[np.ix_(visits, visits)]
        return naive.loglik(data["y"].to_numpy(), x, naive.same(data["id"]) * v, True)

    assert found.loglik == pytest.approx(loglik(found.parameters))
    assert np.abs(optimize.approx_fprime(found.parameters, loglik)).max() < 0.01


def test_large_clusters_match_the_analysis_of_variance():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(6, 20_000)) + rng.normal(size=(6, 1))
    data = {"y": y.ravel(), "id": np.repeat(np.arange(6), 20_000)}
    found, within = fit(data, "y ~ 1", time=None, random="~ 1"), y.var(axis=1, ddof=1).mean()
    assert found.parameters == pytest.approx([within])
    between = y.mean(axis=1).var(ddof=1) - within / 20_000
    assert found.random_covariance["id"].iloc[0, 0] == pytest.approx(between, rel=1e-4)
    assert found.loglik == pytest.approx(fit(data, "y ~ 1", time=None, structure="cs").loglik)


def test_a_variance_reaches_zero_exactly():
    data = DATA.assign(y=DATA["y"] - DATA.groupby("id")["y"].transform("mean"))
    found = fit(data, random="~ 1")
    assert (found.random_covariance["id"].iloc[0, 0], found.converged, found.on_boundary) == (
        0,
        True,
        True,
    )
    assert found.loglik == pytest.approx(fit(data, structure="independent").loglik)


def test_crossed_structures():
    data = naive.trial(40, np.arange(6)).assign(
        side=lambda d: d["t"] // 3, visit=lambda d: d["t"] % 3
    )
    options = {"time": ["side", "visit"]}
    product = fit(data, structure=covariance.Kronecker("unstructured", "ar1"), **options)
    a, b = np.split(product.parameters, [3])
    expected = np.kron(
        naive.structure("unstructured", a, range(2)), naive.structure("ar1", b, range(3))
    )
    np.testing.assert_allclose(product.covariance, expected)
    assert product.n_cov_params == 4
    blocks = fit(data, "y ~ C(side)", structure=covariance.BlockDiagonal("toeplitz"), **options)
    halves = [fit(half, "y ~ 1", structure="toeplitz").loglik for _, half in data.groupby("side")]
    assert blocks.loglik == pytest.approx(sum(halves))


class MovingAverage(covariance.Structure):
    def matrix(self, theta, times):
        neighbours = np.eye(len(times), k=1) + np.eye(len(times), k=-1)
        return theta[0] * np.eye(len(times)) + theta[1] * neighbours

    def start(self, times, variance):
        return [variance, 0]


@pytest.mark.parametrize("scale", [1, 1e-8, 1e8])
def test_a_users_structure_and_variance_components(scale):
    data = DATA.assign(y=scale * (DATA["y"] - 0.5 * DATA.groupby("id")["y"].transform("mean")))
    band = np.eye(4) + 0.5 * (np.eye(4, k=1) + np.eye(4, k=-1))
    components = fit(data, structure=covariance.VarianceComponents([np.eye(4), band]))
    assert fit(data, structure=MovingAverage()).loglik == pytest.approx(components.loglik, abs=1e-7)


@pytest.mark.parametrize("errors", ["kenward-roger", "satterthwaite"])
def test_balanced_data_give_the_exact_t_and_f_tests(errors):
    data = naive.trial(15)
    found = fit(data, "y ~ arm * C(t)", structure="unstructured", errors=errors)
    last = data[data["t"] == 3].groupby("arm")["y"]
    expected = stats.ttest_ind(last.get_group("drug"), last.get_group("control"))
    row = found.marginal_differences("arm", by="t").iloc[-1]
    assert (row["t"], row["arm"]) == (3, "drug - control")
    assert row[["statistic", "df", "pvalue"]].tolist() == pytest.approx(
        [expected.statistic, 13, expected.pvalue], rel=1e-4
    )
    assert found.marginal_means("arm", by="t")["estimate"][-2:].tolist() == pytest.approx(
        last.mean().tolist()
    )
    joint = fit(data, "y ~ C(t)", random="~ 1", errors=errors).wald("t")
    assert (joint.numerator_df, joint.df) == (3, pytest.approx(42, rel=1e-4))
    assert "F(3, 42.0)" in repr(joint)


@pytest.mark.parametrize("options", [{"structure": "cs"}, {"structure": "arh1", "random": "~ t"}])
def test_simulation_has_the_fitted_covariance(options):
    found = pickle.loads(pickle.dumps(fit(naive.trial(20_000, missing=0.05), **options)))
    drawn = found.simulate(0)
    errors = pd.DataFrame((drawn - found.fitted).to_numpy().reshape(-1, 4))
    np.testing.assert_allclose(errors.cov(), found.covariance, rtol=0.06)
    assert drawn.isna().equals(found.residuals.isna())
    np.testing.assert_allclose(found.refit(drawn).coef, found.coef, atol=0.04)


def test_wide_data():
    wide = DATA.pivot(index="id", columns="t", values="y")
    for name in "toeplitz", "exponential":
        expected = fit(formula="y ~ C(t)", structure=name).loglik
        assert covariance.fit_wide(wide, structure=name).loglik == pytest.approx(expected)
    labelled = wide.set_axis(["V1", "V2", "V10", "end"], axis=1)
    assert covariance.fit_wide(labelled, structure="ar1").correlation.columns[2] == "V10"


def test_select():
    table = covariance.select("y ~ t + x", DATA, subject="id", time="t")
    assert list(table.fits) == list(NAMES)
    assert table.best.bic == table.to_frame()["bic"].min()
    assert table.best.bic == pytest.approx(table.best.n_params * np.log(30) - 2 * table.best.loglik)
    listed = ["ar1", {"random": "~ t"}, {"structure": "cs", "random": "~ 1"}]
    table = covariance.select("y ~ t + x", DATA, subject="id", time="t", structures=listed)
    assert "not identified" in table.to_frame()["note"].iloc[2]
    assert "not identified" in repr(table)


def test_tied_responses_lose_no_variation():
    """Few subjects share each pattern, and all of them tie at some visits."""
    for seed in range(40):
        rng = np.random.default_rng(seed)
        data = naive.trial(9, seed=seed)
        data["y"] = np.where(data["t"] == 0, 41.0, data["y"].round())
        data.loc[data["t"] >= rng.integers(2, 5, 9)[data["id"]], "y"] = np.nan
        fit = covariance.fit("y ~ arm + t", data, subject="id", time="t", structure="ar1")
        squares = (fit._solution.layout.y**2).sum()
        assert squares == pytest.approx((fit._solution.model.study.residuals**2).sum())
