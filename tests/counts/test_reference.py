"""Against DESeq2, edgeR and MASS on real data."""

import numpy as np
import pytest

from tests.reference import needs_reference, read_cases, read_table
from wilks import counts
from wilks.inference.batches.multiplicity import adjust

pytestmark = needs_reference


@pytest.fixture(scope="module", params=read_cases("counts/cases.json"), ids=lambda case: case["id"])
def case(request):
    name = request.param["id"]
    files = f"{name}_counts.csv.gz", f"{name}_samples.csv", f"{name}_expected.csv.gz"
    designs = {key: request.param[key] for key in ("full", "reduced")}
    return *(read_table(f"counts/{file}", index_col=0) for file in files), designs


def test_size_factors(case):
    y, sheet, expected, _ = case
    np.testing.assert_allclose(counts.size_factors(y), sheet["size_factor"], rtol=1e-10)
    kept = y[expected["edger_pvalue"].notna()]
    factors = counts.size_factors(kept, method="tmm") / kept.sum()
    np.testing.assert_allclose(factors / np.exp(np.log(factors).mean()), sheet["tmm"], rtol=1e-6)


def test_statistics(case):
    y, sheet, expected, designs = case
    fixed = counts.lrt(y, sheet, dispersion=expected["deseq2_dispersion"], **designs).statistic
    errors = abs(fixed - expected["fixed_stat"]) / expected["fixed_stat"].clip(1)
    assert errors.count() == expected["fixed_stat"].count() > 100
    assert errors.max() < 1e-4
    own = counts.lrt(y, sheet, dispersion="ml", reference="chi2", **designs).statistic
    # Where glm.nb's theta runs past 1e10, its own log-likelihood is lost to rounding.
    sound = expected["ml_dispersion_full"] > 1e-10
    assert sound.sum() > 100
    assert not np.isnan(own[sound]).any()
    assert abs(own - expected["ml_stat"])[sound].max() < 1e-3


def test_discoveries_agree_with_the_peers(case):
    y, sheet, expected, designs = case
    ours = counts.lrt(y, sheet, **designs).padj <= 0.05
    assert ours.sum() >= 0.6 * (expected["deseq2_padj"] <= 0.05).sum()
    assert (adjust(expected["edger_ql_pvalue"])[ours] <= 0.05).mean() > 0.85
