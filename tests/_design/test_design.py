import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wilks._design import contains, dropped_contrast, read_contrast, read_design

DATA = pd.DataFrame(
    {
        "visit": ["V10", "V2", "V1"] * 4,
        "arm": list("aabbaabbaabb"),
        "yield": np.arange(1.0, 13),
        "stamp": 1.7e9 + 60.0 * np.arange(12) ** 2,
    }
)


def test_levels_sort_as_people_count():
    assert read_design("~ visit", DATA).levels == {"visit": ("V1", "V2", "V10")}


def test_keywords_work_inside_calls():
    design = read_design("~ np.log(yield)", DATA)
    assert design.names == ["Intercept", "np.log(yield)"]
    np.testing.assert_allclose(design.matrix[:, 1], np.log(DATA["yield"]))


def test_a_column_name_is_never_run():
    data = DATA.rename(columns={"arm": "__import__('sys').exit()"})
    assert read_design("~ `__import__('sys').exit()`", data).rank == 2


def test_a_large_covariate_is_not_mistaken_for_the_intercept():
    assert read_design("~ stamp + I(stamp / 60)", DATA).names == ["Intercept", "stamp"]


def test_a_contrast_of_levels_averages_over_interactions():
    design = read_design("~ arm * visit", DATA)
    weights = dict(zip(design.names, read_contrast(("arm", "B", "a"), design).rows[0], strict=True))
    assert weights["arm[T.b]"] == 1
    assert weights["arm[T.b]:visit[T.V2]"] == pytest.approx(1 / 3)


def test_a_confounded_contrast_is_refused():
    design = read_design("~ arm + copy", DATA.assign(copy=DATA["arm"]))
    with pytest.raises(ValueError, match=r"cannot estimate.*confounded"):
        read_contrast(("arm", "b", "a"), design)


def test_an_identifier_as_a_factor_is_refused_at_once():
    with pytest.raises(ValueError, match="over the limit"):
        read_design("~ id", pd.DataFrame({"id": [f"s{i}" for i in range(100_000)]}))


@given(st.integers(0, 999), st.integers(2, 6), st.integers(1, 5))
def test_the_dropped_contrast_annihilates_the_reduced_design(seed, p, q):
    rng, q = np.random.default_rng(seed), min(q, p - 1)
    full = read_design(rng.normal(size=(12, p)) * 10.0 ** rng.integers(-3, 4, p), DATA)
    mixing = rng.normal(size=(p, q)) / np.abs(full.matrix).max(axis=0)[:, None]
    reduced = read_design(full.matrix @ mixing, DATA)
    assert contains(full.basis, reduced.basis)
    assert not contains(reduced.basis, full.basis)
    rows = dropped_contrast(full.matrix, reduced.basis)
    assert len(rows) == p - q
    assert (np.abs(rows @ mixing) < 1e-7 * (np.abs(rows) @ np.abs(mixing))).all()
