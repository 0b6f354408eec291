import pickle

import numpy as np
import pandas as pd
import pytest

from tests.mixture import naive
from wilks import datasets, mixture
from wilks.mixture.blocks.gaussian.models import MODELS, is_nested
from wilks.mixture.selection._evidence import Evidence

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


@pytest.mark.parametrize("by", ["bic", "icl", "aic", "aicc", "sabic"])
@pytest.mark.parametrize("shape", [(20, 10), (15, 5)])
def test_a_tiny_table_of_noise_has_one_group(shape, by):
    assert mixture.select(np.random.default_rng(0).normal(size=shape), by=by).best.k == 1


def test_a_fit_that_was_passed_over_keeps_its_row_and_says_why():
    table = mixture.select(np.random.default_rng(3).normal(size=(20, 10)))
    frame = table.to_frame().set_index(["model", "k"])
    lower = frame[frame["bic"] < table.best.bic - 1e-6]
    assert set(lower.index) == set(table.passed_over) != set()
    assert lower["note"].str.contains("by chance").all()
    assert any("could not win" in note for note in table.notes)


def test_if_no_fit_may_win_the_lowest_does_with_a_note():
    table = mixture.select(np.random.default_rng(0).normal(size=(20, 10)), [7, 8])
    assert table.best.bic == table.to_frame()["bic"].min()
    assert any("Include a smaller k" in note for note in table.notes)


def test_small_groups_that_are_real_still_win():
    rng = np.random.default_rng(0)
    tight = np.vstack([rng.normal(size=(100, 2)), rng.normal(0.5, 0.01, (8, 2))])
    apart = rng.normal(size=(20, 10)) + 2.5 * (np.arange(20) % 2)[:, None]
    for x, sizes in (datasets.galaxies(), [3, 7, 72]), (tight, [8, 100]), (apart, [10, 10]):
        assert sorted(mixture.select(x).best.class_sizes) == sizes


@pytest.mark.parametrize("distance", [30, 1e6])
def test_a_far_outlier_adds_one_group_and_hides_none(distance):
    x = np.random.default_rng(0).normal(size=(41, 3))
    x[:20, 0] += 10
    x[-1] += distance
    assert sorted(mixture.select(x).best.class_sizes) == [1, 20, 20]


def test_items_can_support_a_small_group():
    rng, group = np.random.default_rng(0), np.arange(48) < 8
    x = pd.DataFrame({f"item{c}": group ^ (rng.random(48) < 0.02) for c in range(10)})
    family = dict.fromkeys(x, "categorical") | {"score": "normal"}
    table = mixture.select(x.assign(score=rng.normal(size=48)), range(1, 4), family=family)
    assert sorted(table.best.class_sizes) == [8, 40]


def test_joined_groups_have_the_evidence_of_their_union():
    x = np.random.default_rng(0).normal(size=(30, 3))
    x[::7, 1] = np.nan
    sample = mixture.fit(x, 1, missing="ignore")._sample
    shares = np.random.default_rng(1).dirichlet(np.ones(3), 30).T

    def evidence(*groups):
        return Evidence(sample, lambda: [(sample.columns[:, :30], np.array(groups), np.ones(30))])

    a, b, c = shares
    coarser = max(evidence(a + b, c).over_one_group(), evidence(a + c, b).over_one_group())
    fine = evidence(a, b, c)
    assert fine.over_joining(0) == pytest.approx(fine.over_one_group() - coarser)
