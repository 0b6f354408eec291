"""Count tables as tools write them, and their normalisation."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from wilks import DataWarning, counts

Y, SHEET, _ = counts.simulate(200, (3, 3), rng=0)
SIMPLE = {"full": "~ condition", "reduced": "~ 1"}
EXPECTED = counts.lrt(Y, SHEET, **SIMPLE).pvalue
UNASSIGNED = pd.DataFrame(900, ["__no_feature", "N_unmapped", "_ambiguous"], Y.columns)
ANNOTATION = {"Chr": "1;1", "Start": "5;90", "End": "50;99", "Strand": "+;+", "Length": 56}
FEATURE_COUNTS = pd.concat([pd.DataFrame(ANNOTATION, Y.index), Y], axis=1).rename_axis("Geneid")


def with_total(y, name="Summe"):
    return pd.concat([y, y.sum().to_frame(name).T])


def polars(frame):
    return pl.read_csv(frame.to_csv().encode())


@pytest.mark.parametrize(
    ("y", "note"),
    [
        (with_total(Y), "genes' total: 'Summe'"),
        (with_total(Y, np.nan), "genes' total"),
        (with_total(Y).T, "genes' total: 'Summe'"),
        (with_total(Y).T.to_numpy(), "genes' total: 200"),
        (sparse.csr_array(with_total(Y).T.to_numpy()), "genes' total: 200"),
        (with_total(pd.concat([Y, UNASSIGNED])), "genes' total: 'Summe'"),
        (pd.concat([with_total(Y), UNASSIGNED]), "not genes: '__no_feature', 'N_unmapped' and"),
        (with_total(Y.T).T, "samples' total: 'Summe'"),
        (with_total(Y.T), "samples' total: 'Summe'"),
        (with_total(with_total(Y.T, "all").T), "samples' total: 'all'"),
        (FEATURE_COUNTS, "'Chr', 'Start', 'End', 'Strand' and 'Length'"),
        (Y.assign(remarks="fine", blank=np.nan), "annotation, not samples: 'remarks' and 'blank'"),
        (FEATURE_COUNTS.reset_index(), "annotation"),
        (polars(FEATURE_COUNTS), "annotation"),
    ],
)
def test_what_is_not_a_count_is_left_out_and_named(y, note):
    test = counts.lrt(y, SHEET, **SIMPLE)
    np.testing.assert_allclose(test.pvalue, EXPECTED)
    assert note in " ".join(test.notes)


@pytest.mark.parametrize("y", [FEATURE_COUNTS, with_total(Y.T).T, with_total(Y)])
def test_the_same_without_a_sheet(y):
    np.testing.assert_allclose(counts.size_factors(y), counts.size_factors(Y))


def test_polars_variants():
    numbered = {name: 101 + i for i, name in enumerate(Y.columns)}
    for y, sheet in [
        (polars(Y.set_axis(pd.Index(range(500, 700), name="gene"))), polars(SHEET)),
        (polars(Y).lazy(), polars(SHEET[::-1]).cast({"sample": pl.Categorical})),
        (polars(Y.rename(columns=numbered)), polars(SHEET.rename(numbered)[::-1])),
        (polars(Y.T.rename(numbered)), polars(SHEET.rename(numbered)[::-1])),
    ]:
        np.testing.assert_allclose(counts.lrt(y, sheet, **SIMPLE).pvalue, EXPECTED)


def test_anndata_layers_and_files(tmp_path):
    anndata = pytest.importorskip("anndata")
    x, parts = Y.T.to_numpy(), {"obs": SHEET, "var": Y[[]]}
    logged = anndata.AnnData(np.log1p(x), layers={"counts": sparse.csr_matrix(x)}, **parts)
    cases = [(logged, "counts"), (anndata.AnnData(layers={"raw": x}, **parts), None)]
    for index, matrix in enumerate([x, sparse.csr_matrix(x)]):
        anndata.AnnData(matrix, **parts).write_h5ad(tmp_path / f"{index}.h5ad")
        cases.append((anndata.read_h5ad(tmp_path / f"{index}.h5ad", backed="r"), None))
    for data, layer in cases:
        np.testing.assert_allclose(counts.lrt(data, layer=layer, **SIMPLE).pvalue, EXPECTED)
    with pytest.raises(ValueError, match="no layer 'spliced'"):
        counts.fit(logged, layer="spliced")
    with pytest.raises(ValueError, match="Pick one of 'a' and 'b'"):
        counts.fit(anndata.AnnData(layers={"a": x, "b": x}, **parts))


def test_refits_go_by_label():
    fit = counts.fit(Y, SHEET, "~ condition")
    for data in Y.iloc[::-1, ::-1], Y.T[::-1], Y.to_numpy(), FEATURE_COUNTS, polars(Y[::-1]):
        np.testing.assert_allclose(fit.refit(data).coef, fit.coef)
    with pytest.raises(ValueError, match="no entry for 'sample2'"):
        fit.refit(Y.rename(columns={"sample2": "other"}))
    with pytest.raises(ValueError, match="is missing"):
        fit.refit(Y.where(Y > 0))


def test_numbered_donors_draw_a_warning_and_ages_do_not():
    y, sheet, _ = counts.simulate(60, (20, 20), rng=0)
    sheet = sheet.assign(who=[*range(1, 21)] * 2, age=[*range(20, 60, 2)] * 2)
    with pytest.warns(DataWarning, match="group codes"):
        counts.fit(y, sheet, "~ who + condition")
    assert "age" in counts.fit(y, sheet, "~ age + condition").coef


def test_poisson_samples_are_noted():
    y, sheet, _ = counts.simulate(500, dispersion=0, rng=0)
    assert "Poisson noise" in counts.fit(y, sheet, "~ condition").notes[0]
    assert not counts.fit(Y, SHEET, "~ condition").notes


@pytest.mark.parametrize("method", ["median-ratio", "tmm", "total"])
def test_a_named_method_applies_on_top_of_an_offset(method):
    rng, depths = np.random.default_rng(0), np.array([1, 1, 1, 3, 3, 3])
    lengths = rng.lognormal(7, 0.3, (1_000, 6)) * [1, 2, 1, 1, 2, 1]
    y = rng.poisson(depths * lengths * rng.lognormal(-2, 1, (1_000, 1)))
    fit = counts.fit(y, SHEET, offset=np.log(lengths), size_factors=method)
    np.testing.assert_allclose(fit.size_factors / fit.size_factors.iloc[0], depths, rtol=0.03)


@pytest.mark.parametrize("method", ["median-ratio", "tmm"])
@pytest.mark.parametrize(
    ("n", "level", "dispersion"), [(3, 1, 0.1), (3, 10, 0.1), (10, 5, 1), (30, 3, 5), (30, 300, 4)]
)
def test_a_tenfold_gap_in_depth_is_found_in_sparse_tables(method, n, level, dispersion):
    means = np.random.default_rng(0).lognormal(np.log(level), 1.2, 3_000)
    depths = np.repeat([1, 0.1], n)
    y, sheet, _ = counts.simulate(
        3_000, (n, n), changed=0, mean=means, dispersion=dispersion, size_factors=depths, rng=0
    )
    logs = np.log(counts.size_factors(y, sheet, method).to_numpy())
    assert np.exp(logs[:n].mean() - logs[n:].mean()) == pytest.approx(10, rel=0.15)


def test_at_picks_where_a_contrast_is_taken():
    y, sheet, _ = counts.simulate(100, (6, 6), mean=200, rng=0)
    sheet, contrast = sheet.assign(day=["d0", "d1"] * 6), ("condition", "treated", "control")
    fit = counts.fit(y, sheet, "~ condition * day")
    first, slope = fit.coef.iloc[:, 1], fit.coef.iloc[:, 3]
    for at, weight in (None, 0.5), ({"day": "d0"}, 0), ({"day": "d1"}, 1):
        ratio = counts.lrt(y, sheet, full="~ condition * day", contrast=contrast, at=at)
        for test in ratio, fit.wald(contrast, at=at):
            np.testing.assert_allclose(test.log2_fold_change, first + weight * slope, atol=1e-4)
