"""The files in format_1 were written by these very calls. They must never be regenerated."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wilks
from wilks import counts, covariance, datasets, mixture

STORED = Path(__file__).parent / "format_1"
# Not from a generator, whose stream NumPy may change.
NOISE = (np.arange(1, 241) ** 2 * 37 % 101).reshape(-1, 6)


def mixture_test(**options):
    return mixture.lrt(datasets.galaxies(), 2, **options).null_distribution


def mixture_errors(**options):
    return wilks.bootstrap(mixture.fit(datasets.faithful(), 2), **options).replicates


def covariance_test(**options):
    fits = [covariance.fit_wide(NOISE, structure=name) for name in ("cs", "csh")]
    return wilks.lrt(*fits, reference="bootstrap", **options).null_distribution


def count_test(**options):
    y, sheet = pd.DataFrame(NOISE + 1), pd.DataFrame({"group": list("aaabbb")})
    test = counts.lrt(y, sheet, full="~ group", reduced="~ 1", dispersion="ml", **options)
    return np.sort(test.pvalue)


@pytest.mark.parametrize("run", [mixture_test, mixture_errors, covariance_test, count_test])
def test_a_stored_run_is_read_whole(run, tmp_path):
    path = shutil.copy(STORED / f"{run.__name__}.npz", tmp_path)
    with np.load(path) as archive:
        values = archive["values"]
    expected = np.sort(values[:, 0]) if run is count_test else values
    np.testing.assert_array_equal(run(n_boot=19, checkpoint=path), expected)
