"""Numbers that the data do not determine are NaN, named, and not counted."""

import numpy as np
import pandas as pd
import pytest

import wilks
from tests.covariance import naive
from tests.covariance.test_lrt import Nugget
from wilks import covariance

DATA = naive.trial(60)
DRUG, T = DATA["arm"] == "drug", DATA["t"]
WITHOUT_2 = DATA.assign(y=DATA["y"].mask(T == 2))
NO_ENDS_TOGETHER = DATA[np.where(DRUG, T != 3, T != 0)]


def fit(data, formula="y ~ arm", **options):
    return covariance.fit(formula, data, **{"subject": "id", "time": "t"} | options)


@pytest.mark.parametrize(
    ("data", "options", "blank", "lost", "named"),
    [
        (
            DATA[DRUG | (T < 3)],
            {"structure": "diagonal", "group": "arm"},
            [3],
            1,
            "3.0 for arm control",
        ),
        (DATA[DRUG | (T == 0)], {"structure": "cs", "group": "arm"}, [1], 1, "the correlation for"),
        (NO_ENDS_TOGETHER, {"structure": "unstructured"}, [6], 1, "of t 0.0 and t 3.0"),
        (NO_ENDS_TOGETHER, {"structure": "toeplitz"}, [3], 1, "lag 3"),
        (WITHOUT_2, {"structure": "arh1"}, [2], 1, "deviation at t 2.0"),
        # Only the product of the correlations on either side of the gap is known.
        (WITHOUT_2, {"structure": "antedependence"}, [2, 5, 6], 2, "of t 2.0 and t 3.0"),
        # With a mean for each subject, REML sees only the variance within subjects.
        (DATA[:80], {"structure": "cs", "formula": "y ~ C(id)"}, [0, 1], 1, "the variance"),
    ],
)
def test_undetermined_parameters(data, options, blank, lost, named):
    found = fit(data, **options)
    assert np.flatnonzero(np.isnan(found.parameters)).tolist() == blank
    assert found.n_cov_params == found.parameters.size - lost
    assert named in " ".join(found.notes)
    assert found.covariance.isna().any(axis=None)
    for kind in ["parametric"] if "formula" in options else ["parametric", "cases"]:
        errors = wilks.bootstrap(found, kind=kind, n_boot=5, rng=0, n_jobs=1).to_frame()["se"]
        assert np.flatnonzero(errors.isna().iloc[found.n_mean_params :]).tolist() == blank


def test_a_covariance_across_a_gap_is_known_though_its_parameters_are_not():
    found = fit(WITHOUT_2, structure="antedependence").covariance
    expected = fit(WITHOUT_2.dropna(), structure="antedependence").covariance
    np.testing.assert_allclose(found.drop(index=2, columns=2), expected, rtol=1e-4)
    assert found[2].isna().all()


@pytest.mark.parametrize("structure", ["diagonal", "csh", "antedependence", "unstructured"])
def test_a_row_with_its_own_mean_informs_nothing(structure):
    found, without = (
        fit(DATA[rows], "y ~ arm + C(t)", structure=structure)
        for rows in ((T < 3) | (DATA["id"] == 0), T < 3)
    )
    table = found.coef_table()
    assert found.n_cov_params == without.n_cov_params
    np.testing.assert_allclose(table[:-1], without.coef_table(), rtol=2e-3, atol=1e-4)
    assert table.iloc[-1, 1:].isna().all()
    assert np.isnan(found.coef.iloc[-1]) == (structure != "diagonal")
    assert found.fitted.isna().sum() == (structure != "diagonal")
    assert np.isnan(found.wald("C(t)").pvalue)
    assert "'C(t)[T.3]'" in found.notes[-1]


def test_a_variance_of_zero_silences_its_range():
    noise = np.random.default_rng(0).normal(size=(60, 5))
    found = fit(DATA.assign(y=np.diff(noise).ravel()), structure=Nugget())
    assert found.parameters[1] == 0
    assert np.isnan(found.parameters[2])
    assert np.isfinite(found.covariance).all(axis=None)


def test_the_fixed_scale_of_a_kronecker_product_is_no_unknown():
    found = fit(DATA.assign(a=T // 2, b=T % 2), time=["a", "b"], structure="kronecker")
    assert (found.parameters[3], found.n_cov_params, found.notes) == (1, 5, ())


def test_a_random_effect_that_the_mean_takes_up_is_refused():
    with pytest.raises(ValueError, match="not identified"):
        fit(DATA[:40], "y ~ C(id):t", random="~ t")


def test_a_visit_without_responses_keeps_its_gap():
    expected = fit(WITHOUT_2.assign(t=pd.Categorical(T, ordered=True)).dropna(), structure="ar1")
    found = fit(WITHOUT_2, structure="ar1")
    wide = covariance.fit_wide(WITHOUT_2["y"].to_numpy().reshape(-1, 4), structure="ar1")
    assert found.loglik == pytest.approx(expected.loglik)
    assert found.correlation.loc[1, 3] == pytest.approx(found.parameters[1] ** 2)
    assert wide.correlation.loc[1, 3] == pytest.approx(wide.parameters[1] ** 2)
    assert "rank" in repr(found)
    assert not any("unevenly" in note for note in found.notes)
    assert "unevenly" in fit(DATA.assign(t=T**2), structure="toeplitz").notes[0]
