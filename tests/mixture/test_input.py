import numpy as np
import pandas as pd
import pytest

from tests.mixture import naive
from wilks import mixture
from wilks.mixture import Mixture, Normal
from wilks.mixture.data._reduction import _lexsort

X = np.round(naive.clusters(120, 2, 2) * 100)
FRAME = pd.DataFrame(X, columns=["a", "b"])
FIT = mixture.fit(FRAME, 2)


def changed(row, column, value):
    frame = FRAME.copy()
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize("levels", [1, 2, 5, 1_000])
@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (3, 50), (30, 300)])
def test_rows_sort_as_by_all_their_keys_at_once(shape, levels):
    keys = list(np.random.default_rng(0).integers(levels, size=shape).astype(float))
    np.testing.assert_array_equal(_lexsort(keys), np.lexsort(keys))


@pytest.mark.parametrize(
    "x",
    [
        X.tolist(),
        X.astype(np.int32),
        X.astype(np.float32),
        X.astype(object),
        X.astype(">f8"),
        np.asfortranarray(X),
        np.repeat(X, 2, axis=0)[::2],
        np.broadcast_to(X, X.shape),
        X[np.random.default_rng(0).permutation(120)],
        FRAME.astype("Int64"),
        FRAME.astype({"a": "category"}),
        {"a": X[:, 0], "b": X[:, 1].tolist()},
    ],
)
def test_every_container_gives_the_same_bits(x):
    before = repr(x)
    fit = mixture.fit(x, 2)
    assert (fit.loglik, fit.fingerprint) == (FIT.loglik, FIT.fingerprint)
    assert repr(x) == before


def test_frequencies_equal_repeats():
    counts = np.random.default_rng(0).integers(0, 4, 120)
    weighted = mixture.lrt(X, 1, sample_weight=counts, n_boot=9, rng=0)
    repeated = mixture.lrt(np.repeat(X, counts, axis=0), 1, n_boot=9, rng=0)
    assert weighted.null.n_obs == counts.sum()
    assert weighted.statistic == repeated.statistic
    assert np.array_equal(weighted.null_distribution, repeated.null_distribution)


def test_a_fit_does_not_alias_the_callers_array():
    x = X.copy()
    fit = mixture.fit(x, 2)
    x[:] = 0
    assert fit.icl == FIT.icl


def test_names_travel_with_the_fit():
    assert FIT.to_frame().columns.tolist() == ["weight", "a", "b", "sd(a)", "sd(b)"]
    assert np.array_equal(FIT.predict(FRAME.assign(id="x")[["b", "id", "a"]]), FIT.predict(X))
    assert FIT.predict(X[0]) == FIT.predict(X)[:1]
    assert mixture.fit(FRAME["a"].rename("weight"), 2).to_frame().columns.is_unique
    with pytest.raises(ValueError, match="'b' must appear"):
        FIT.predict(FRAME.rename(columns={"b": "c"}))
    with pytest.raises(ValueError, match="has 2 columns but the data have 1"):
        FIT.predict(X[:, 0])


def test_float32_near_ten_thousand():
    x = naive.clusters(400, 1, 2, gap=8)
    fit = mixture.fit((x + 10_000).astype(np.float32), 2)
    np.testing.assert_allclose(fit.means - 10_000, mixture.fit(x, 2).means, atol=1e-3)


@pytest.mark.parametrize("n", [100, 60_000])
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("distance", [1e3, 1e6, 1e12])
def test_one_far_outlier_gets_its_own_component(n, d, distance):
    bulk = naive.clusters(n, d, 1)
    test = mixture.lrt(np.vstack([bulk, np.full(d, distance)]), 1, n_boot=2, rng=0)
    np.testing.assert_allclose(test.alternative.means[0], bulk.mean(axis=0), atol=1e-9)
    np.testing.assert_allclose(test.alternative.covariances[0], np.cov(bulk.T, bias=True))
    assert test.statistic > test.null_distribution.max()


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (changed(7, "b", np.nan), {}, r"missing value \(NaN\) in column 'b', row 7"),
        (changed(7, "b", np.nan).astype("Int64")[5:], {}, r"row 2 \(index 7\)"),
        (changed(9, "a", -np.inf).to_numpy(), {}, "infinite value in column 0, row 9"),
        (changed(9, "a", 1e200), {}, "beyond the limit"),
        ([1.0, None, 2.0, 4.0], {}, "missing value.*row 1"),
        (np.ma.masked_greater(X, 500), {}, "missing value"),
        (FRAME.assign(c=3), {}, "column 'c': it is constant at 3"),
        (FRAME.assign(c=FRAME.a + FRAME.b + 1), {}, "collinear: columns 'a', 'b' and 'c'"),
        (FRAME.assign(c=FRAME.a * 0.3), {}, "collinear: columns 'a' and 'c'"),
        (FRAME.assign(species="setosa"), {}, "text in column 'species', such as 'setosa'"),
        (X + 1j, {}, "complex"),
        (X * 1e-200, {}, "Rescale"),
        ([1, 1, 2, 2, 2, 2, 2], {"components": 3}, "only 2 distinct rows"),
        (naive.clusters(9, 5, 1), {}, "Too few rows.*at least 12.*'VVI'"),
        ([], {}, "empty"),
        ([1.0], {}, "too few"),
        ([[1, 2], [3]], {}, "differ in length"),
        (np.zeros((4, 4, 4)), {}, "table of rows by columns"),
        (np.broadcast_to(0.0, (5, 10**6)), {}, "transpose"),
        (np.broadcast_to(0.0, 10**10), {}, "limits"),
        (X, {"sample_weight": np.ones(3)}, "one frequency for each row"),
        (X, {"sample_weight": -np.ones(120)}, "-1 at row 0"),
        (X, {"sample_weight": np.zeros(120)}, "zero for every row"),
        (X, {"components": 0}, "components must be"),
        (X, {"covariance": "banded"}, "covariance must be one of"),
        (X, {"covariance": "V"}, "Use 'VVV'"),
        (X, {"resolution": [1, 1, 1]}, "3 entries for 2 columns"),
        (X, {"init": Mixture([Normal(0, 1)])}, "needs 2 in 2"),
    ],
)
def test_bad_input_names_its_cause(x, options, message):
    with pytest.raises(ValueError, match=message):
        mixture.fit(x, **{"components": 2} | options)


def test_scikit_learn_names_and_letter_case():
    names = ["full", "Tied", " diag", "spherical", "eev"]
    codes = [mixture.fit(X, 2, covariance=name).covariance for name in names]
    assert codes == ["VVV", "EEE", "VVI", "VII", "EEV"]
