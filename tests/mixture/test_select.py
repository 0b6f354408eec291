import pickle

import numpy as np
import pytest

from tests.mixture import naive
from wilks import datasets, mixture
from wilks.mixture.blocks.gaussian.models import MODELS, is_nested

FAITHFUL = datasets.faithful()
TABLE = mixture.select(FAITHFUL)


def test_old_faithful():
    assert (TABLE.best.covariance, TABLE.best.k, len(TABLE.fits)) == ("EEE", 3, 126)
    assert TABLE.best.loglik >= mixture.fit(FAITHFUL, 3, covariance="EEE").loglik
    assert TABLE.fits["tied", 3] is TABLE.best
    assert TABLE.to_frame()["bic"].min() == TABLE.best.bic
    assert "3 components (EEE)" in repr(pickle.loads(pickle.dumps(TABLE)))


def test_larger_models_fit_at_least_as_well():
    for (model, k), fit in TABLE.fits.items():
        if k in (2, 3):
            inner = [TABLE.fits[other, k] for other in MODELS if is_nested(other, k, model)]
            assert fit.loglik >= max(f.loglik for f in [*inner, TABLE.fits[model, k - 1]]) - 1e-5


def test_threads_change_nothing():
    assert mixture.select(FAITHFUL, n_jobs=1).to_frame().equals(TABLE.to_frame())


@pytest.mark.parametrize("by", ["aic", "aicc", "bic", "sabic", "icl"])
def test_best_has_the_lowest_criterion(by):
    table = mixture.select(FAITHFUL["waiting"], [1, 2, 4], by=by)
    frame = table.to_frame()
    assert frame[["model", "k"]].to_numpy().tolist() == [[m, k] for m in "EV" for k in (1, 2, 4)]
    assert getattr(table.best, by) == pytest.approx(frame[by].min())


def test_a_sequence_of_tests_stops_at_the_first_acceptance():
    x = naive.clusters(300, 1, 3, gap=9)
    table = mixture.select(x, covariance="V", by="lrt", n_boot=99, rng=0)
    assert table.best.k == 3
    assert list(table.tests) == [("V", 2), ("V", 3), ("V", 4)]
    assert table.tests["V", 4].pvalue == mixture.lrt(x, 3, n_boot=99, rng=0, stop_early=True).pvalue


def test_every_row_can_be_tested():
    frame = mixture.select(FAITHFUL, range(1, 4), "EEE", test=True, n_boot=19, rng=0).to_frame()
    assert frame["pvalue"].tolist()[1:] == [0.05, 0.05]


def test_a_model_that_cannot_be_fitted_gets_its_reason():
    x = naive.clusters(20, 3, 1)
    frame = mixture.select(x).to_frame().set_index(["model", "k"])
    assert len(frame) == 126
    assert np.isnan(frame.loc["VVV", 9]["loglik"])
    assert "Too few rows" in frame.loc["VVV", 9]["note"]
    collinear = mixture.select(np.column_stack([x, x.sum(axis=1)]), range(1, 3))
    assert "collinear" in collinear.failures["EEE", 1]
    assert ("VVI", 2) in collinear.fits


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": []}, "k is empty"),
        ({"k": range(1, 10**9)}, "k must be"),
        ({"by": "dic"}, "by must be one of"),
        ({"by": "lrt", "k": [1, 3]}, "cannot skip"),
        ({"by": "lrt", "n_boot": 9}, "Raise n_boot"),
        ({"k": 150, "covariance": "VVV"}, "No model could be fitted"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        mixture.select(FAITHFUL, **options)
