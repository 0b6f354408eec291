from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from wilks import DataWarning, counts
from wilks.counts.data import _table
from wilks.counts.kernels import _batch

Y, SHEET, _ = counts.simulate(300, (4, 4), rng=0)
SHEET = SHEET.assign(batch=list("abababab"), condition=SHEET["condition"].astype(str))
DESIGNS = {"full": "~ batch + condition", "reduced": "~ batch"}
EXPECTED = counts.lrt(Y, SHEET, **DESIGNS).to_frame()
SHUFFLE = [5, 2, 7, 0, 3, 6, 1, 4]
BLANK = pd.Index([np.nan])


def assert_same(test, rtol=1e-9):
    columns = ["mean", "log2_fold_change", "statistic", "pvalue", "padj"]
    np.testing.assert_allclose(test.to_frame()[columns], EXPECTED[columns], rtol=rtol, atol=rtol)


def changed(value):
    y = Y.astype(object)
    y.iloc[4, 2] = value
    return y


@pytest.mark.parametrize(
    "y",
    [
        Y.T,
        Y.iloc[:, SHUFFLE],
        Y.astype("Int64"),
        Y.astype(np.float32),
        Y.rename(columns=lambda name: f" {name.upper()}"),
        Y.set_axis(pd.MultiIndex.from_arrays([Y.index, Y.index.str.upper()])),
        Y.reset_index(),
        Y.T.reset_index(),
        pd.concat([Y, pd.DataFrame(np.nan, BLANK, Y.columns)]),
        Y.to_numpy(),
        Y.T.to_numpy().tolist(),
        sparse.csr_matrix(Y.T.to_numpy()),
        sparse.csc_array(Y.T.to_numpy()),
        sparse.coo_array(Y.to_numpy()),
        SimpleNamespace(
            X=sparse.csr_array(Y.T.to_numpy()[SHUFFLE]), obs=SHEET.iloc[SHUFFLE], var_names=Y.index
        ),
    ],
)
def test_containers_and_orientations(y, monkeypatch):
    monkeypatch.setattr(_table, "_VALUES_PER_SPARSE_TILE", 700)
    monkeypatch.setattr(_batch, "_MOST_DENSE_VALUES", 700)
    assert_same(counts.lrt(y, SHEET, **DESIGNS))


@pytest.mark.parametrize(
    ("sheet", "full", "reduced"),
    [
        (SHEET.iloc[SHUFFLE], "~ batch + condition", "~ batch"),
        (SHEET.iloc[SHUFFLE].reset_index(), *DESIGNS.values()),
        (SHEET, "condition + batch", "0 + batch"),
        (SHEET, "~ 0 + condition + batch", "~ batch"),
        (SHEET.assign(lane=SHEET["batch"]), "~ batch + lane + condition", "~ lane"),
        (
            SHEET.rename(columns={"batch": "class", "condition": "drug dose"}),
            "~ C(class) + drug dose",
            "~ class",
        ),
        (
            SHEET.rename(columns={"batch": "Batch ", "condition": "a+b"}),
            "~ batch + `a+b`",
            "~ batch",
        ),
        (
            SHEET.astype({"condition": pd.CategoricalDtype(["none", "control", "treated"])}),
            *DESIGNS.values(),
        ),
        (pd.concat([SHEET, pd.DataFrame(index=BLANK)]), *DESIGNS.values()),
        (
            SHEET,
            np.array([[1] * 8, [0, 1] * 4, [0] * 4 + [1] * 4]).T,
            np.array([[1] * 8, [0, 1] * 4]).T,
        ),
    ],
)
def test_equivalent_sheets_and_designs(sheet, full, reduced):
    assert_same(counts.lrt(Y, sheet, full=full, reduced=reduced), rtol=1e-5)


def test_summary_rows_are_not_genes():
    extra = pd.DataFrame([np.arange(1, 9) * 10**7], ["__no_feature"], Y.columns)
    test = counts.lrt(pd.concat([extra, Y]), SHEET, size_factors="total", **DESIGNS)
    assert test.to_frame().equals(counts.lrt(Y, SHEET, size_factors="total", **DESIGNS).to_frame())
    assert "'__no_feature'" in test.notes[0]


def test_offsets_equal_size_factors():
    factors = counts.size_factors(Y)
    logs = np.log(factors)
    for offset in logs[::-1], logs.to_numpy(), Y * 0 + logs, (Y * 0 + logs).T[::-1]:
        assert_same(counts.lrt(Y, SHEET, offset=offset, **DESIGNS), rtol=1e-6)


@pytest.mark.parametrize("scale", [1.001, 2**33])
def test_fractional_and_huge_counts(scale):
    large = Y.min(axis=1) > 200
    assert large.sum() > 20
    test = counts.lrt(Y * scale, SHEET, **DESIGNS)
    np.testing.assert_allclose(
        test.log2_fold_change[large], EXPECTED["log2_fold_change"][large], atol=0.02
    )


def test_the_callers_tables_are_neither_changed_nor_aliased():
    y, sheet = Y.astype(float).to_numpy(copy=True), SHEET.copy()
    fit = counts.fit(y, sheet, "~ condition")
    assert (y == Y).all(axis=None)
    assert sheet.equals(SHEET)
    y[:] = 0
    assert np.array_equal(fit.loglik, counts.fit(Y, SHEET, "~ condition").loglik)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": changed(-1)}, "gene 'gene5' in sample 'sample3' is -1, which is negative"),
        ({"y": changed(None)}, "gene 'gene5' in sample 'sample3' is missing"),
        ({"y": changed("n/a")}, "text, such as 'n/a' in row 'gene5', column 'sample3'"),
        ({"y": Y.iloc[:, 1:]}, "counts lack the sheet's 'sample1'"),
        ({"y": Y.assign(extra=9)}, "sheet lacks 'extra'"),
        ({"y": Y.assign(sample2=0)}, "no counts at all in sample 'sample2'"),
        ({"y": Y * 0}, "Every count is zero"),
        ({"y": Y[:0]}, "empty"),
        ({"y": np.broadcast_to(1, (8, 10**7))}, "limits"),
        ({"samples": SHEET.reset_index(drop=True)}, "set_index"),
        ({"samples": SHEET.rename({"sample2": "sample1"})}, "'sample1' more than once"),
        (
            {"samples": SHEET.assign(batch=[None, *"bababab"])},
            "'batch' has a missing value for 'sample1'",
        ),
        ({"samples": SHEET.assign(batch=[" ", *"bababab"])}, "'batch' has a missing value"),
        ({"samples": SHEET.assign(batch=list("Abababab"))}, "'A' and 'a', which differ only"),
        (
            {"samples": SHEET.assign(batch=["a ", *"bababab"])},
            "differ only in letter case or spaces",
        ),
        (
            {"samples": SHEET.assign(batch=list("aaaabbbb"))},
            r"'condition\[T.treated\]' is confounded with 'batch\[T.b\]'",
        ),
        ({"full": "~ batch", "reduced": "~ batch + condition"}, "swapped"),
        ({"full": "~ condition"}, "not nested"),
        ({"full": "~ batch"}, "nothing to test"),
        ({"full": "~ batch + dose"}, "could not be evaluated.*dose"),
        ({"full": "~ batch +* ("}, "could not be evaluated"),
        ({"full": "~ condition + (1 | batch)"}, "only fixed terms"),
        ({"full": "y ~ batch + condition"}, "nothing before"),
        ({"full": "~ batch + C(size_factor)"}, "no replicates.*dispersion=0.1"),
        ({"reduced": None}, "Say what to test"),
        ({"reduced": None, "contrast": ("condition", "cured", "control")}, "no level 'cured'"),
        ({"reduced": None, "contrast": "dose"}, "not a linear expression"),
        ({"reduced": None, "contrast": [1, 0]}, "weight for each of the 3"),
        ({"contrast": ("batch", "a", "b")}, "not among the differences"),
        ({"dispersion": -1}, "from 0 to"),
        ({"dispersion": [0.1, 0.2]}, "one for each of the 300"),
        ({"size_factors": np.zeros(8)}, "positive"),
        ({"size_factors": np.ones(8), "y": Y.iloc[:, SHUFFLE]}, "different orders"),
        ({"offset": np.full(8, 1e7)}, "natural logs"),
        ({"offset": np.full(8, -90), "size_factors": 1e-20}, "add up to more than"),
        ({"offset": (Y * 0)[1:]}, "offset has no entry for 'gene1'"),
        ({"dispersion": pd.Series(0.1, Y.index[1:])}, "dispersion has no entry for 'gene1'"),
        ({"size_factors": pd.Series(1, Y.columns[1:])}, "no entry for 'sample1'"),
        ({"size_factors": ["deep"] * 8}, "only numbers"),
        ({"layer": "counts"}, "AnnData"),
        ({"at": {"batch": "a"}}, "there is no contrast"),
        ({"reference": "chi2", "checkpoint": "run.npz"}, "no use for 'checkpoint'"),
        ({"reference": "integrated", "stop_early": False}, "no use for 'stop_early'"),
        ({"y": Y.assign(sample8=Y.iloc[:, :7].sum(axis=1))}, "'sample8' are the sum"),
    ],
)
def test_refusals_name_their_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        counts.lrt(**{"y": Y, "samples": SHEET} | DESIGNS | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": Y / Y.sum() * 1e6}, "TPM"),
        ({"y": np.log2(Y + 1)}, "logs"),
        ({"y": Y / Y.sum() * 1e4}, "every sample sums to"),
        ({"y": Y.rename({"gene2": "gene1"})}, "gene 'gene1' more than once"),
        ({"y": Y.assign(sample2=Y["sample1"])}, "'sample1' and 'sample2' each have exactly"),
        ({"y": Y * ([1] * 4 + [3] * 4), "offset": Y * 0}, "leaves the samples' depths"),
        ({"samples": SHEET.assign(batch=[0, 15, 30, 60] * 2)}, "group codes"),
        ({"y": Y[:3], "n_boot": 9}, "only 3 genes"),
    ],
)
def test_warnings(changes, message):
    with pytest.warns(DataWarning, match=message) as caught:
        counts.lrt(**{"y": Y, "samples": SHEET} | DESIGNS | changes)
    assert caught[0].filename == __file__
