"""The files in each format's folder were written by these very calls. Never regenerate them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wilks
from wilks import counts, covariance, datasets, mixture
from wilks.inference.running.checkpoint import FORMAT

STORED = Path(__file__).parent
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


RUNS = [mixture_test, mixture_errors, covariance_test, count_test]
each_format = pytest.mark.parametrize("version", range(1, FORMAT + 1))


def copied(run, version, folder):
    path = Path(shutil.copy(STORED / f"format_{version}" / f"{run.__name__}.npz", folder))
    with np.load(path) as archive:
        assert archive["format"] == version
        return path, archive["values"], int(archive["seed"])


@each_format
@pytest.mark.parametrize("run", RUNS)
def test_a_stored_run_is_read_whole(run, version, tmp_path):
    path, values, _ = copied(run, version, tmp_path)
    expected = np.sort(values[:, 0]) if run is count_test else values
    np.testing.assert_array_equal(run(n_boot=19, checkpoint=path), expected)


@each_format
@pytest.mark.parametrize("run", RUNS[:3])
def test_a_stored_run_extends(run, version, tmp_path):
    path, values, seed = copied(run, version, tmp_path)
    longer = run(n_boot=30, checkpoint=path)
    np.testing.assert_array_equal(longer[:19], values)
    np.testing.assert_array_equal(longer[19:], run(n_boot=30, rng=seed)[19:])
    np.testing.assert_array_equal(run(n_boot=30, checkpoint=path), longer)


@each_format
def test_a_stored_run_of_another_statistic_is_refused(version, tmp_path):
    path, *_ = copied(mixture_test, version, tmp_path)
    whole = path.read_bytes()
    with pytest.raises(ValueError, match="other data, models or settings"):
        mixture_test(n_boot=19, checkpoint=path, resolution=500)
    assert path.read_bytes() == whole
