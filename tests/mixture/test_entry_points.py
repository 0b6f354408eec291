"""Every call makes the same checks, and every option takes effect or is refused."""

import numpy as np
import pandas as pd
import pytest

import wilks
from wilks import mixture
from wilks._warnings import ConvergenceWarning
from wilks.mixture import Floor, Mixture, Normal, Poisson, ShrinkingFloor, Uniform

RNG = np.random.default_rng(0)
X = RNG.normal(np.repeat([0, 6], 60), np.repeat([1, 2], 60))
COUNTS = RNG.poisson(np.repeat([2, 9], 60))
NOISE = RNG.normal(size=150)
CALLS = {
    "fit": lambda x, **options: mixture.fit(x, 2, **options),
    "lrt": lambda x, **options: mixture.lrt(x, 1, n_boot=3, rng=0, **options),
    "select": lambda x, **options: mixture.select(x, [2], **options),
    "lrt_many": lambda x, **options: mixture.lrt_many([x], 1, n_boot=3, rng=0, **options),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (X, {"family": "uniform", "covariance": "E"}, "applies only to normal"),
        (COUNTS, {"family": "poisson", "constraint": Floor(10)}, "have none"),
        (COUNTS, {"family": "poisson", "resolution": 5}, "are discrete"),
        (X, {"family": Uniform(half_width=0.5)}, "No component can have produced"),
        (np.append(X, np.inf), {"missing": "ignore"}, "infinite. Correct such values"),
    ],
)
def test_every_call_refuses_alike(call, x, options, message):
    with pytest.raises(ValueError, match=message):
        CALLS[call](x, **options)


def test_options_that_could_do_nothing_are_refused():
    with pytest.raises(ValueError, match="Leave family out"):
        mixture.fit(COUNTS, [Normal(), Normal()], family="poisson")
    assert mixture.fit(COUNTS, [Poisson(0), Poisson()], family="poisson").k == 2
    for option in {"penalty": 1}, {"n_boot": 9}, {"alpha": 0.1}:
        with pytest.raises(ValueError, match=next(iter(option))):
            mixture.select(X, [1, 2], **option)
    with pytest.raises(ValueError, match="name no model but"):
        mixture.select(X, [1, 2], ["E", "V"], by="sbic")
    with pytest.raises(ValueError, match="penalty applies only"):
        mixture.lrt_many([COUNTS], 1, family="poisson", penalty=2)
    with pytest.raises(ValueError, match="more components"):
        wilks.lrt(mixture.fit(X, 2, covariance="E"), mixture.fit(X, 2), penalty=2)


def test_a_start_is_checked_like_a_search():
    parts = [Uniform(0, 1), Uniform(1, 1)]
    with pytest.raises(ValueError, match="No component can have produced"):
        mixture.fit(X, parts, init=Mixture(parts))


def test_select_fits_what_fit_does_under_a_shrinking_floor():
    floor = ShrinkingFloor(0.5)
    table = mixture.select(X, [2], constraint=floor)
    expected = [mixture.fit(X, 2, covariance=model, constraint=floor).loglik for model in "EV"]
    assert [fit.loglik for fit in table.fits.values()] == expected


@pytest.mark.parametrize(
    "options", [{}, {"weights": [0.5, 0.5]}, {"constraint": ShrinkingFloor(0.3)}, {"family": "t"}]
)
def test_gaps_in_one_column(options):
    x = np.insert(X, 7, np.nan)
    fit = mixture.fit(x, 2, missing="ignore", **options)
    assert fit.loglik == mixture.fit(X, 2, **options).loglik
    assert fit.logpdf(x).sum() == pytest.approx(fit.loglik)
    np.testing.assert_allclose(fit.predict_proba(x)[7], fit.weights, rtol=1e-14)


def test_the_advice_on_gaps_works_where_it_is_given():
    x = np.insert(X, 7, np.nan)
    for call in mixture.em_test, mixture.fit(X, 2).predict, Mixture([Normal(0, 1)]).logpdf:
        with pytest.raises(ValueError, match="missing='ignore'"):
            call(x)
        call(x, missing="ignore")


def test_a_fit_to_complete_rows_scores_one_with_a_gap():
    fit = mixture.fit(np.column_stack([X, NOISE[:120]]), 2)
    pairs = zip(fit.means[:, 0], fit.covariances[:, 0, 0], strict=True)
    margin = Mixture([Normal(mean, variance**0.5) for mean, variance in pairs], fit.weights)
    np.testing.assert_allclose(fit.predict_proba([[2.5, np.nan]]), margin.predict_proba([2.5]))
    with pytest.raises(ValueError, match="missing value"):
        fit.predict([[2.5, np.nan]], missing="raise")


def test_a_fit_that_did_not_converge_gives_no_inference():
    with pytest.warns(ConvergenceWarning):
        stopped = mixture.fit(NOISE, 2, max_iter=2)
    null = mixture.fit(NOISE, 1)
    for call in (
        lambda: wilks.lrt(null, stopped),
        lambda: wilks.compare([null, stopped]),
        lambda: wilks.bootstrap(stopped),
        lambda: wilks.power(null, stopped, n=50),
        lambda: mixture.lrt(NOISE, 1, max_iter=2),
        lambda: mixture.lrt_many([NOISE], 2, max_iter=2),
        lambda: mixture.select(X, [1, 2, 3], by="lrt", max_iter=1),
    ):
        with pytest.raises(ValueError, match="had not converged"):
            call()
    with pytest.warns(ConvergenceWarning):
        table = mixture.select(NOISE, [1, 2], "V", test=True, n_boot=3, max_iter=2)
    assert not table.tests
    assert "had not converged for ('V', 2)" in table.notes[0]


def test_a_poor_start_for_the_null_is_no_evidence():
    poor = mixture.fit(X, 2, covariance="E", init=Mixture([Normal(3, 3), Normal(3, 3)]))
    good, free = mixture.fit(X, 2, covariance="E"), mixture.fit(X, 2)
    assert poor.loglik < good.loglik - 1
    expected = 2 * (free.loglik - good.loglik)
    assert wilks.lrt(poor, free, n_boot=2).statistic == pytest.approx(expected)


def test_select_prints_what_fit_and_lrt_say():
    table = mixture.select(X, [1, 2], "E", test=True, n_boot=19, rng=0)
    assert "floor of 1/20" in " ".join(repr(table).split())
    assert "floor of 1/20" in table.to_frame()["note"][1]
    parts = pd.DataFrame(NOISE.reshape(-1, 2), columns=["a", "b"])
    table = mixture.select(parts.assign(total=parts.sum(axis=1)), [1, 2])
    assert "collinear: columns 'a', 'b' and 'total'" in " ".join(repr(table).split())


@pytest.mark.parametrize("call", [*CALLS.values(), mixture.em_test])
def test_progress_is_shown(call, capsys):
    call(X, progress=True)
    assert "%|" in capsys.readouterr().err


def test_a_null_that_cannot_produce_the_data_is_not_simulated():
    x, family = np.linspace(0, 3, 40), Uniform(half_width=0.6)
    table = mixture.select(x, range(1, 5), family=family, test=True, n_boot=3, rng=0)
    assert list(table.tests) == [("Uniform", 4)]
    with pytest.raises(ValueError, match="No component can have produced"):
        mixture.lrt(x, 2, family=family)
