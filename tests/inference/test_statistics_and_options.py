"""Labelled statistics, failed refits, and options that must take effect or be refused."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import wilks
from tests.inference.pairs import pair
from tests.inference.test_outside_model import FREE, ZERO, Mean, X


def boot(statistic, fit=FREE, n_boot=60):
    return wilks.bootstrap(fit, statistic=statistic, n_boot=n_boot, rng=0, n_jobs=1)


def shares(fit):
    """Its order varies, and the rare label is often absent."""
    labels = np.where(fit.x == fit.x.max(), "high" if fit.x.max() < 2.2 else "rare", "low")
    labels = np.where((fit.x > 0.2) & (labels == "low"), "high", labels)
    return pd.Series(labels).value_counts(normalize=True)


@pytest.mark.parametrize(
    "form",
    [lambda s: s, pd.Series.to_dict, pd.Series.to_frame, lambda s: {"shares": s}],
    ids=["Series", "dict", "DataFrame", "nested"],
)
def test_values_are_matched_by_label(form):
    fit = replace(FREE, x=np.append(X[1:], 3))
    order = shares(fit).index
    expected = boot(lambda f: shares(f).reindex(order).to_numpy(), fit)
    found = boot(lambda f: form(shares(f)), fit)
    np.testing.assert_array_equal(found.replicates, expected.replicates)
    assert found.n_failed == 0
    assert 10 < found.n_used[-1] < 50
    assert "rare" in found.notes[0]
    rare = found.replicates[:, -1]
    assert found.to_frame()["se"].iloc[-1] == pytest.approx(np.nanstd(rare, ddof=1))


def test_a_table_is_matched_along_both_axes():
    def table(fit):
        frame = pd.DataFrame([[1.0, 2], [3, 4]], ["a", "b"], ["x", "y"])
        return frame if fit is FREE else frame.iloc[::-1, ::-1]

    frame = boot(table).to_frame()
    assert frame["lower"].tolist() == frame["upper"].tolist() == [1, 2, 3, 4]
    assert frame.loc[("b", "x"), "estimate"] == 3


def test_an_array_of_another_length_fails_rather_than_shifts():
    found = boot(lambda f: np.ones(2 if f is FREE or f.x[0] > 0 else 1))
    assert 10 < found.n_failed < 40
    assert "failed" in repr(found)


def test_an_unknown_estimate_has_no_interval():
    found = boot(lambda f: {"mean": f.mean, "unknown": np.nan if f is FREE else f.mean})
    assert found.to_frame().isna().to_numpy().tolist() == [[False] * 4, [True] * 4]
    assert (found.n_used.tolist(), found.n_failed) == ([60, 0], 0)
    assert "'unknown'" in found.notes[0]


def test_limits_are_order_statistics_of_the_replicates_that_have_a_value():
    values = np.append(np.arange(1.0, 40), np.full(61, np.nan))[:, None]
    frame = replace(boot(lambda f: f.mean), replicates=values).to_frame(0.9)
    assert frame.loc[0, ["lower", "upper"]].tolist() == pytest.approx([2, 38])


@dataclass(frozen=True, eq=False)
class Unconverged(Mean):
    converged = property(lambda self: self.x[0] < 1)

    def resized(self, n):
        return replace(self, x=np.resize(self.x, n))


@dataclass(frozen=True, eq=False)
class Unusable(Unconverged):
    converged = True
    unusable = property(lambda self: None if self.x[0] < 1 else "It is singular.")


@pytest.mark.parametrize("kind", [Unconverged, Unusable])
def test_a_refit_that_is_no_maximum_fails(kind):
    null, alternative = kind(X, "zero"), kind(X, "free")
    firsts = boot(lambda f: f.x[0]).replicates[:, 0]
    assert boot(lambda f: f.mean, alternative).n_failed == (firsts >= 1).sum() > 0
    firsts = boot(lambda f: f.x[0], ZERO).replicates[:, 0]
    test = wilks.lrt(null, alternative, reference="bootstrap", n_boot=60, rng=0)
    np.testing.assert_array_equal(np.isnan(test.null_distribution), firsts >= 1)
    found = wilks.power(null, alternative, n=25, n_sim=60, rng=0)
    assert found.n_failed[0] > 5
    assert "errs low" in repr(found)


@pytest.mark.parametrize("statistic", ["mean", lambda f: None, lambda f: "a", lambda f: {"a": "b"}])
def test_a_statistic_must_give_numbers(statistic):
    with pytest.raises(TypeError, match="statistic must"):
        boot(statistic)


@pytest.mark.parametrize("name", ["checkpoint", "stop_early", "executor"])
def test_an_option_for_runs_is_refused_or_noted_where_none_happens(name, tmp_path):
    values = {"checkpoint": tmp_path / "run", "stop_early": True, "executor": ThreadPoolExecutor()}
    option = {name: values[name]}
    for fits in (ZERO, FREE), pair("counts"):
        with pytest.raises(ValueError, match=f"simulates nothing, so '{name}'"):
            wilks.lrt(*fits, reference="chi2", **option)
    assert f"'{name}' had no effect" in wilks.lrt(ZERO, FREE, **option).notes[0]
    assert not wilks.lrt(ZERO, FREE, rng=0, stop_early=False).notes


@pytest.mark.parametrize(
    "option", [{"n_jobs": 0}, {"executor": 4}, {"progress": "no"}, {"checkpoint": True}]
)
def test_a_bad_option_is_refused_though_nothing_is_simulated(option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        wilks.lrt(ZERO, FREE, **option)


@pytest.mark.parametrize(
    ("family", "option"),
    [("mixture", {"n_boot": 99}), ("mixture", {"stop_early": 1}), ("counts", {"adjust": "holm"})],
)
def test_power_refuses_what_could_not_change_it(family, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} would have no effect"):
        wilks.power(*pair(family), n=20, **option)
