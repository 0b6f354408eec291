"""t and skew-t components, and the note on shape after a rejection."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, special, stats

import wilks
from wilks import mixture
from wilks.mixture import Floor, Gamma, Mixture, Normal, Ratio, SkewT, StudentT
from wilks.mixture.blocks.gaussian.models import MODELS, is_nested

FAMILIES = "t", "skew-t"
MATRIX = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 1.5]])


def naive_logpdf(x, df, loc, matrix, skew):
    """From SciPy. Gaps use the marginal law of Azzalini and Capitanio (2003)."""
    x, out = x.reshape(len(x), -1), np.zeros(len(x))
    slant = skew / np.sqrt(np.diag(matrix))
    lean = matrix @ slant / np.sqrt(1 + slant @ matrix @ slant)
    for seen in np.unique(~np.isnan(x), axis=0):
        rows, part = (~np.isnan(x) == seen).all(axis=1), matrix[np.ix_(seen, seen)]
        e, own = (x[rows] - loc)[:, seen], np.linalg.solve(part, lean[seen])
        m, q = df + seen.sum(), (e * np.linalg.solve(part, e.T).T).sum(axis=1)
        w = e @ own / np.sqrt(1 - own @ lean[seen]) * np.sqrt(m / (df + q))
        out[rows] = stats.multivariate_t(None, part, df).logpdf(e) + np.log(2 * special.stdtr(m, w))
    return out


def parameters_of(c):
    return c.df, np.atleast_1d(c.loc), c.scale_matrix, np.atleast_1d(getattr(c, "skew", 0.0))


def naive_loglik(x, weights, laws):
    logs = [np.log(w) + naive_logpdf(x, *law) for w, law in zip(weights, laws, strict=True)]
    return special.logsumexp(logs, axis=0).sum()


def two_groups(d, n=300, gaps=0.0, seed=0):
    matrix, skew = MATRIX[:d, :d], np.array([3.0, -1.0, 0.5])[:d]
    law = Mixture(
        [
            SkewT(5, np.zeros(d), skew=skew, scale_matrix=matrix),
            SkewT(8, np.full(d, 8.0), skew=-skew, scale_matrix=2 * matrix),
        ]
    )
    x = law.sample(n, seed).reshape(n, d)
    x[:, 1:][np.random.default_rng(seed).random((n, d - 1)) < gaps] = np.nan
    return x


@pytest.mark.parametrize("d", [1, 3, 12])
@pytest.mark.parametrize("df", [0.4, 1.0, 3.7, 60.0, 1000.0])
def test_densities_match_scipy(d, df):
    rng = np.random.default_rng(d)
    root = rng.normal(size=(d, 2 * d))
    matrix, loc, skew = root @ root.T, rng.normal(size=d), rng.normal(size=d)
    x = rng.multivariate_normal(loc, 4 * matrix, 300)
    x[::3, 1:][rng.random((100, d - 1)) < 0.3] = np.nan
    for law in (
        SkewT(df, loc, skew=skew, scale_matrix=matrix),
        StudentT(df, loc, scale_matrix=matrix),
    ):
        for rows in x, x[1::3]:
            found = Mixture([law], missing="ignore").logpdf(rows)
            assert found == pytest.approx(naive_logpdf(rows, *parameters_of(law)), abs=1e-9)


def test_far_rows_keep_a_finite_density_and_large_df_gives_the_skew_normal():
    assert np.isfinite(Mixture([SkewT(900, 0, 1, 200)]).logpdf([-1e30, -50, 50, 1e30])).all()
    x = np.linspace(-6, 6, 50)
    law = Mixture([SkewT(1e15, 1, 2, 3), Normal(0, 1)])
    expected = 0.5 * (stats.skewnorm(3, 1, 2).pdf(x) + stats.norm.pdf(x))
    assert law.logpdf(x) == pytest.approx(np.log(expected), abs=1e-10)


def test_draws_follow_the_density_and_have_its_moments():
    law = Mixture([SkewT(3, 1, 2, -4)])
    grid = np.linspace(-300, 30, 100_001)
    cdf = integrate.cumulative_trapezoid(np.exp(law.logpdf(grid)), grid, initial=0)
    assert stats.kstest(law.sample(20_000, 0), lambda x: np.interp(x, grid, cdf)).pvalue > 0.01
    for one in (
        SkewT(12, [1, 2, 3], skew=[3, -2, 0], scale_matrix=MATRIX),
        StudentT(12, [1, 2, 3], 1),
    ):
        law = Mixture([one])
        x = law.sample(200_000, 0)
        assert x.mean(axis=0) == pytest.approx(law.means[0], abs=0.015)
        assert np.cov(x.T) == pytest.approx(law.covariances[0], abs=0.03)


def gain_of_optimiser(x, fit):
    """How far L-BFGS climbs from a fit, within its bounds and its covariance model."""
    k, d = fit.means.shape
    lower = np.nonzero(np.eye(d) if fit.covariance.endswith("I") else np.tri(d))
    skewed, shared = isinstance(fit.components[0], SkewT), "V" not in fit.covariance

    def loss(theta):
        laws, rows = [], theta.reshape(k, -1)
        for row in rows:
            root = np.zeros((d, d))
            root[lower] = (rows[0] if shared else row)[2 + 2 * d :]
            matrix, skew = root @ root.T, row[2 + d : 2 + 2 * d] * skewed
            length = np.linalg.norm(skew / np.sqrt(np.diag(matrix)) @ root)
            df = 1 / np.clip(row[1], 1e-3, 1)
            laws.append((df, row[2 : 2 + d], matrix, skew * 200 / max(length, 200)))
        return -naive_loglik(x, special.softmax(rows[:, 0]), laws)

    laws = map(parameters_of, fit.components)
    start = np.hstack([
        [np.log(w), 1 / df, *loc, *np.resize(skew, d), *np.linalg.cholesky(matrix)[lower]]
        for w, (df, loc, matrix, skew) in zip(fit.weights, laws, strict=True)
    ])  # fmt: skip
    assert -loss(start) == pytest.approx(fit.loglik, abs=1e-7)
    return (
        -optimize.minimize(loss, start, method="L-BFGS-B", options={"maxiter": 8}).fun - fit.loglik
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("d", "model", "gaps"),
    [(1, "V", 0), (1, "E", 0), (2, "VVV", 0), (2, "EEI", 0), (2, "VVV", 0.3), (2, "VVI", 0.3)],
)
def test_no_optimiser_improves_a_fit(family, d, model, gaps):
    x = two_groups(d, 200, gaps)
    fit = mixture.fit(x, 2, family=family, covariance=model, missing="ignore")
    assert fit.converged
    assert gain_of_optimiser(x, fit) < 1e-4


@pytest.mark.parametrize("sign", [1, -1])
def test_a_sharp_edge_stops_at_the_bound_on_the_skew(sign):
    x = sign * np.random.default_rng(0).exponential(size=300)
    fit = mixture.fit(x, 1, family="skew-t")
    assert fit.converged
    assert fit.components[0].skew == pytest.approx(200 * sign)
    assert gain_of_optimiser(x, fit) < 1e-4


def test_the_skew_finds_the_longest_of_several_sides():
    x = np.random.default_rng(2).gamma([2, 3, 8], size=(400, 3)) @ MATRIX
    fit, matrix = mixture.fit(x, 1, family="skew-t"), np.cov(x.T)
    for skew in np.vstack([np.linalg.inv(MATRIX), np.eye(3)]):
        start = Mixture([SkewT(8, x.mean(axis=0), skew=5 * skew, scale_matrix=matrix)])
        assert mixture.fit(x, 1, family="skew-t", init=start).loglik < fit.loglik + 1e-3


@pytest.mark.parametrize("family", FAMILIES)
def test_every_covariance_model_holds_for_the_scale_matrices(family):
    x = two_groups(3)
    fits = {model: mixture.fit(x, 2, family=family, covariance=model) for model in MODELS}
    for model, fit in fits.items():
        first, second = (c.scale_matrix for c in fit.components)
        same_volume = np.linalg.det(first) == pytest.approx(np.linalg.det(second))
        assert same_volume == (model[0] == "E")
        assert (abs(first[0, 1]) < 1e-12) == (model[2] == "I")
        assert np.allclose(first @ second, second @ first) == (model[2] != "V")
        laws = map(parameters_of, fit.components)
        assert fit.loglik == pytest.approx(naive_loglik(x, fit.weights, laws), abs=1e-7)
        extra = fit.n_params - mixture.fit(x, 2, covariance=model).n_params
        assert extra == (2 if family == "t" else 8)
        assert all(fit.loglik < f.loglik + 1e-3 for m, f in fits.items() if is_nested(model, 2, m))


@pytest.mark.parametrize("family", FAMILIES)
def test_units_order_frequencies_and_threads_change_nothing(family):
    x, counts = two_groups(3), np.random.default_rng(0).integers(1, 4, 300)
    fit = mixture.fit(x, 2, family=family, sample_weight=counts)
    moved = np.repeat(x, counts, axis=0)[::-1, ::-1] * [1e6, 1, 1e-6] + [0, 1e4, 0]
    assert mixture.fit(moved, 2, family=family).loglik == pytest.approx(fit.loglik, abs=1e-3)
    long = two_groups(3, 12_000, gaps=0.1)
    options = {"family": family, "init": fit, "missing": "ignore", "max_iter": 4, "tol": 0}
    one, two = (mixture.fit(long, 2, n_jobs=n, **options) for n in (1, 2))
    assert one.loglik == two.loglik


@pytest.mark.parametrize("family", FAMILIES)
def test_constraints_bind(family):
    x = two_groups(1)
    floored = mixture.fit(x, 2, family=family, constraint=Floor(2.5))
    assert min(c.scale for c in floored.components) == pytest.approx(2.5)
    first, second = mixture.fit(x, 2, family=family, constraint=Ratio(0.99)).components
    assert 0.99 - 1e-6 <= first.scale / second.scale <= 1 / 0.99 + 1e-6


@pytest.mark.parametrize("family", FAMILIES)
def test_as_a_factor_beside_other_columns(family):
    rng, x = np.random.default_rng(0), two_groups(2, gaps=0.2)
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "n": rng.poisson(2 + 4 * (x[:, 0] > 4))})
    options = {"family": {"a": family, "b": family, "n": "poisson"}, "missing": "ignore"}
    fit = mixture.fit(table, 2, **options)
    logs = [
        np.log(w)
        + naive_logpdf(x, *parameters_of(c.parts["a", "b"]))
        + stats.poisson.logpmf(table["n"], c.parts["n"].rate)
        for w, c in zip(fit.weights, fit.components, strict=True)
    ]
    assert fit.loglik == pytest.approx(special.logsumexp(logs, axis=0).sum())
    assert fit.logpdf(table).sum() == pytest.approx(fit.loglik)
    assert "df(a, b)" in fit.to_frame()
    assert mixture.lrt(table, 1, n_boot=19, rng=0, **options).pvalue == 0.05


@pytest.mark.parametrize("family", FAMILIES)
def test_a_fit_serves_every_call(family):
    table = pd.DataFrame(two_groups(2, 400), columns=["a", "b"])
    fit = pickle.loads(pickle.dumps(mixture.fit(table, 2, family=family)))
    assert fit.families == {"a": family, "b": family}
    assert list(fit.to_frame())[:6] == ["weight", "df", "loc(a)", "loc(b)", "scale(a)", "scale(b)"]
    assert fit.logpdf(table[["b", "a"]]).sum() == pytest.approx(fit.loglik)
    again = mixture.fit(table[["b", "a"]], 2, family=family, init=fit)
    assert again.loglik == pytest.approx(fit.loglik, abs=1e-4)
    assert fit.refit(fit.simulate(0)).means == pytest.approx(fit.means, abs=1.0)
    errors = wilks.bootstrap(fit, n_boot=40, rng=0).to_frame()["se"]
    assert 0 < errors["correlation(a, b)[0]"] < 0.3
    assert mixture.select(table, range(1, 4), family=family, covariance="VVV").best.k == 2


def test_fixed_df_and_lists():
    x = two_groups(1)[:, 0]
    fixed, free = (mixture.fit(x, 2, family=own) for own in (StudentT(df=4), "t"))
    assert list(free.to_frame()) == ["weight", "df", "loc", "scale"]
    assert [c.df for c in fixed.components] == [4, 4]
    assert mixture.fit(x, [StudentT(df=4)] * 2).loglik == pytest.approx(fixed.loglik, abs=1e-4)
    assert wilks.lrt(fixed, free, n_boot=9, rng=0).df == 2
    assert wilks.lrt(mixture.fit(x, [StudentT(df=4)]), free, n_boot=19, rng=0).pvalue == 0.05
    joint = mixture.fit(two_groups(2), 2, family=SkewT(df=5))
    assert (joint.n_params, joint.components[1].df) == (15, 5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: mixture.fit(x, [SkewT(), Normal()]), "no list"),
        (lambda x: mixture.fit(x, 2, family=SkewT(loc=0)), "nothing fixed but df"),
        (lambda x: mixture.fit(x, 2, family="skew-t", weights=[0.5, 0.5]), "free weights"),
        (lambda x: Mixture([SkewT(4, 0, 1, 1), Gamma(1, 1)]).logpdf(x), "mix only with"),
        (lambda x: wilks.lrt(mixture.fit(x, 1), mixture.fit(x, 2, family="t")), "not nested"),
        (lambda _: SkewT([3, 4], [0, 0], 1, 1), "df must be one number"),
        (lambda _: SkewT(3, [0, 0, 0], 1, [1, 2]), "one for each of 3"),
        (lambda _: StudentT(3, [0, 0], scale_matrix=[[1, 2], [2, 1]]), "positive definite"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(two_groups(1)[:, 0])


@pytest.mark.parametrize("law", [stats.gamma(2), stats.lognorm(0.5), stats.t(4)])
def test_the_skew_t_test_tells_one_population_from_two(law):
    def rejects(x, **options):
        test = mixture.lrt(x, 1, family="skew-t", n_boot=19, stop_early=1, rng=len(x), **options)
        return test.pvalue <= 0.05

    assert sum(rejects(law.rvs(800 + i, random_state=i)) for i in range(12)) <= 2
    x = law.rvs(200, random_state=0)
    assert rejects(x + 4 * law.std() * (np.arange(200) < 80))


def test_the_allowance_is_stated_and_penalty_zero_drops_it():
    x = np.random.default_rng(0).gamma(2, size=1000)
    usual, plain = (mixture.lrt(x, 1, family="skew-t", n_boot=1, penalty=p) for p in (None, 0))
    assert "reduced by" in usual.reason
    assert plain.statistic == pytest.approx(plain.plain_statistic, abs=1e-3)
    many = mixture.lrt_many([x], 1, family="skew-t", n_boot=1, rng=0)
    assert many.statistic[0] == pytest.approx(usual.statistic)


def shape_note(x, k=1, **options):
    test = pickle.loads(pickle.dumps(mixture.lrt(x, k, n_boot=19, rng=0, **options)))
    return " ".join(note for note in test.notes if "heavy-tailed component" in note)


def test_a_rejection_says_whether_shape_would_do():
    rng = np.random.default_rng(0)
    skewed, normal = rng.gamma(2, size=500), rng.normal(size=500)
    note = shape_note(skewed)
    assert "would explain" in note
    assert f"BIC {mixture.fit(skewed, 1, family='skew-t').bic:.1f} as skew-t" in note
    assert "as t," in shape_note(rng.standard_t(3, 500))
    assert "would not explain" in shape_note(normal + 4 * (np.arange(500) < 200))
    assert "would explain" in shape_note(skewed + 10 * (np.arange(500) < 200), 2)
    assert not shape_note(normal)
    assert not shape_note(normal + 4 * (np.arange(500) < 200), family="t")


def test_columns_that_are_each_skewed_are_one_population():
    def rejects(x, **options):
        test = mixture.lrt(x, 1, family="skew-t", n_boot=19, stop_early=1, rng=0, **options)
        return test.pvalue <= 0.05

    tables = [np.random.default_rng(seed).gamma(2, size=(600, 2)) for seed in range(8)]
    assert sum(map(rejects, tables)) <= 1
    assert rejects(tables[0], margins="model")
    assert rejects(tables[0] + 4 * np.sqrt(2) * (np.arange(600) < 200)[:, None])


@pytest.mark.parametrize("step", [0.25, 0.5])
def test_a_sharp_edge_earns_nothing_from_ties(step):
    x = np.round(np.random.default_rng(2).normal(size=1000) / step) * step
    found = mixture.select(x, k=range(1, 5), family="skew-t", covariance="V")
    assert found.best.k == 1
    # Unrounded noise gains up to 23. Spikes on ties gain over 1,000.
    assert found.fits["V", 4].loglik < found.best.loglik + 25
