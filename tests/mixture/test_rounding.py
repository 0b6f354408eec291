import numpy as np
import pytest

from wilks import mixture

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=300)
COUNTS = np.maximum(np.round(RNG.lognormal(2.5, 0.5, 300)), 1)


@pytest.mark.parametrize(
    ("x", "step"),
    [
        (NORMAL, 0),
        (np.append(NORMAL, NORMAL[:5]), 0),
        (np.round(NORMAL, 1), 0.1),
        (np.round(NORMAL, 1).astype(np.float32), 0.1),
        (np.round(NORMAL, 1) + 1e9, 0.1),
        (np.round(NORMAL * 2) * 2.54 + 0.3, 2.54),
        (np.round(NORMAL, 1) + np.round(NORMAL[::-1], 1), 0.1),
    ],
)
def test_grid_detection(x, step):
    assert mixture.fit(x, 1).resolution == pytest.approx([step], rel=1e-4)


def test_replicates_share_the_grid():
    drawn = mixture.fit(np.round(NORMAL * 2) / 2 + 0.1, 1).simulate(0)
    np.testing.assert_allclose((drawn - 0.1) * 2, np.round((drawn - 0.1) * 2), atol=1e-9)


def test_replicates_snap_to_levels_inside_the_range():
    x = np.log(COUNTS)
    drawn = mixture.fit(x, 1).simulate(0)
    inside = drawn[(drawn > x.min()) & (drawn < x.max())]
    assert np.abs(inside[:, None] - x).min(axis=1).max() < 1e-12


def test_covariances_stay_above_the_grid_as_matrices():
    x = np.round(RNG.multivariate_normal([0, 0], [[4, 3.9], [3.9, 4]], 300))
    fit = mixture.fit(x, 3)
    assert np.linalg.eigvalsh(fit.covariances).min() >= 0.25 * (1 - 1e-8)
    assert any("rounded data" in note for note in fit.notes)


def test_resolution_overrides_detection():
    assert mixture.fit(np.round(NORMAL), 1, resolution=None).resolution == [0]
    assert mixture.fit(NORMAL, 1, resolution=4).covariances.item() == pytest.approx(4)


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (np.clip(np.round(NORMAL), -2, 2), "takes only 5 values"),
        (np.minimum(NORMAL, 1), "piled up at its end"),
        (np.minimum(np.round(NORMAL * 4), 3), "piled up at its end"),
        (np.append(np.round(NORMAL * 10), np.zeros(50)), "has a heap"),
    ],
)
def test_coarse_data_are_called_out(x, words):
    options = {"family": "normal", "bounds": None, "margins": "model"}
    assert any(words in note for note in mixture.fit(x, 1, **options).notes)
    assert any(words in note for note in mixture.lrt(x, 1, n_boot=9, **options).notes)


@pytest.mark.parametrize("n", [300, 100_000])
def test_plain_rounding_is_not(n):
    assert mixture.fit(np.round(RNG.normal(size=n) * 2), 1).notes == ()
