"""Inference through the protocol alone, on a model that wilks knows nothing about."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import stats

import wilks
from wilks.inference import Relation

X = np.random.default_rng(0).normal(0.3, 1, 25)


@dataclass(frozen=True, eq=False)
class Mean:
    """A unit normal whose mean is "zero", "positive" or "free"."""

    x: np.ndarray
    kind: str
    fails: bool = False

    @property
    def mean(self):
        return {"zero": 0, "positive": max(self.x.mean(), 0), "free": self.x.mean()}[self.kind]

    loglik = property(lambda self: stats.norm.logpdf(self.x - self.mean).sum())
    n_params = property(lambda self: int(self.kind != "zero"))
    n_obs = property(lambda self: len(self.x))
    fingerprint = property(lambda self: self.x.tobytes())

    def relation(self, other):
        if self.kind != "zero":
            return Relation(kind="not-nested", df=0, reason="Only zero is a null.")
        if other.kind == "free":
            return Relation(kind="interior", df=1, reason="Zero is inside the line.")
        return Relation(kind="boundary", df=1, chi_bar={0: 0.5, 1: 0.5}, reason="Zero is an end.")

    def simulate(self, rng):
        return rng.normal(self.mean, 1, self.n_obs)

    def refit(self, data):
        if self.fails and data[0] > 1:
            raise np.linalg.LinAlgError
        return replace(self, x=data)


ZERO, POSITIVE, FREE = (Mean(X, kind) for kind in ("zero", "positive", "free"))
ONE_SIDED = stats.norm.sf(5 * X.mean())


def test_auto_picks_the_asymptotic_law():
    interior, boundary = wilks.lrt(ZERO, FREE), wilks.lrt(ZERO, POSITIVE)
    assert (interior.reference, boundary.reference) == ("chi2", "chi-bar")
    assert interior.statistic == pytest.approx(25 * X.mean() ** 2)
    assert interior.pvalue == pytest.approx(2 * ONE_SIDED)
    assert boundary.pvalue == pytest.approx(ONE_SIDED)
    assert interior.pvalue_interval is None
    assert "Zero is inside the line." in repr(interior)


def test_a_zero_statistic_on_a_boundary_has_pvalue_one():
    assert wilks.lrt(Mean(-X, "zero"), Mean(-X, "positive")).pvalue == 1


def test_bootstrap_agrees_with_the_exact_law():
    test = wilks.lrt(ZERO, POSITIVE, reference="bootstrap", n_boot=1500, rng=1)
    low, high = test.pvalue_interval
    assert low < ONE_SIDED < high
    assert test.pvalue == (1 + (test.null_distribution >= test.statistic).sum()) / 1501


def test_workers_and_the_recorded_seed_change_nothing():
    options = {"reference": "bootstrap", "n_boot": 50}
    first = wilks.lrt(ZERO, FREE, n_jobs=1, **options)
    with ThreadPoolExecutor(3) as pool:
        again = wilks.lrt(ZERO, FREE, executor=pool, rng=first.seed, **options)
    assert np.array_equal(first.null_distribution, again.null_distribution)


def test_failed_refits_count_as_hits():
    test = wilks.lrt(ZERO, replace(FREE, fails=True), reference="bootstrap", n_boot=200, rng=0)
    assert 15 < test.n_failed < 50
    assert test.pvalue > test.n_failed / 201
    assert "refit failed" in repr(test)


@pytest.mark.parametrize(
    ("null", "alternative", "options", "message"),
    [
        (ZERO, POSITIVE, {"reference": "chi2"}, "does not apply.*Zero is an end.*'chi-bar'"),
        (FREE, ZERO, {}, "not nested.*wilks.compare"),
        (ZERO, Mean(X[1:], "free"), {}, "not comparable.*25 observations against 24"),
        (ZERO, FREE, {"n_boot": 0}, "n_boot"),
        (ZERO, FREE, {"n_boot": 10**12}, "n_boot"),
        (ZERO, FREE, {"reference": "F"}, "must be one of"),
    ],
)
def test_refusals(null, alternative, options, message):
    with pytest.raises(ValueError, match=message):
        wilks.lrt(null, alternative, **options)


def test_data_in_place_of_a_fit():
    with pytest.raises(TypeError, match="not a fitted model"):
        wilks.lrt(X, FREE)


def test_compare():
    table = wilks.compare({"zero": ZERO, "free": FREE}, by="AIC")
    frame = table.to_frame()
    assert frame.loc["free", "bic"] == pytest.approx(np.log(25) - 2 * FREE.loglik)
    assert frame.loc["free", "aicc"] == pytest.approx(2 - 2 * FREE.loglik + 4 / 23)
    assert table.best is table.fits[frame["aic"].idxmin()]
    assert frame["weight"].sum() == pytest.approx(1)
    assert wilks.compare([ZERO, FREE]).to_frame().index.tolist() == [0, 1]


def test_aicc_is_infinite_without_spare_observations():
    fits = [Mean(X[:2], "zero"), Mean(X[:2], "free")]
    assert wilks.compare(fits).to_frame()["aicc"].iloc[1] == np.inf


def test_progress_is_silent_off_a_terminal_unless_asked(capsys):
    wilks.lrt(ZERO, FREE, reference="bootstrap", n_boot=5)
    assert capsys.readouterr() == ("", "")
    wilks.lrt(ZERO, FREE, reference="bootstrap", n_boot=5, progress=True)
    assert "replicate" in capsys.readouterr().err
