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


def partly(rng, share, some, others):
    return np.where(rng.random(len(others)) < share, some, others)


def prorated(rng, z):
    answers = np.clip(np.round(4 + 0.6 * z[:, None] + 0.8 * rng.normal(size=(len(z), 5))), 1, 7)
    answers[:, 1:][rng.random((len(z), 4)) < 0.05] = np.nan
    return np.nanmean(answers, axis=1)


RECORDINGS = {
    "coarse": lambda rng, z: np.round(1.5 * z),
    "prorated": prorated,
    "logged": lambda rng, z: np.log(np.exp(0.25 * z).round(1)),
    "a few finer": lambda rng, z: partly(rng, 0.02, (2 * z).round(1), (2 * z).round()),
    "half unrounded": lambda rng, z: partly(rng, 0.5, 2 * z, (2 * z).round()),
    "converted": lambda rng, z: (2.54 * (3 * z).round()).round(),
    "coarsened": lambda rng, z: ((95 + 12 * z).round() / 18).round(1),
    "imputed": lambda rng, z: partly(rng, 0.05, 0.137, (3 * z).round()),
    "one heap": lambda rng, z: partly(rng, 0.04, 0.0, z),
}


def recorded(name, n, gap=0.0):
    rng = np.random.default_rng(n)
    return RECORDINGS[name](rng, rng.normal(size=n) + gap * (np.arange(n) % 2))


@pytest.mark.parametrize("n", [300, 1000, 6000])
@pytest.mark.parametrize("name", RECORDINGS)
def test_ties_win_no_component(name, n):
    assert mixture.select(recorded(name, n), n_jobs=1).best.k == 1


@pytest.mark.parametrize("name", ["coarse", "logged", "a few finer", "converted", "one heap"])
def test_real_groups_survive_the_floors(name):
    assert mixture.select(recorded(name, 1000, gap=4.0), n_jobs=1).best.k == 2


@pytest.mark.parametrize(("centre", "decimals"), [(0.5, 2), (3, 2), (4, 1)])
def test_a_tight_cluster_is_no_heap(centre, decimals):
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(size=600), rng.normal(centre, 0.02, 80)].round(decimals)
    best = mixture.select(x, bounds=None, n_jobs=1).best
    assert best.k == 2
    assert np.sqrt(best.covariances.min()) < 0.06


@pytest.mark.parametrize("family", ["normal", "t", "gamma", "lognormal"])
def test_other_components_stay_as_wide_as_the_cells(family):
    fit = mixture.fit(20 + recorded("a few finer", 1000), 4, family=family)
    central = np.abs(fit.means[:, 0] - 20) < 3
    assert np.sqrt(fit.covariances[central].min()) > 0.35


def test_the_typical_cell_is_reported():
    assert mixture.fit(recorded("a few finer", 500), 1).resolution == pytest.approx([1.0])


@pytest.mark.parametrize("name", ["a few finer", "half unrounded", "one heap"])
def test_replicates_prefer_the_same_values(name):
    x = recorded(name, 4000)
    drawn = mixture.fit(x, 1).simulate(0)
    shares = [np.mean(np.abs(v - np.round(v)) < 1e-9) for v in (x, drawn)]
    assert shares[1] == pytest.approx(shares[0], rel=0.2, abs=0.01)
    assert drawn.std() == pytest.approx(x.std(), rel=0.05)


def test_a_lone_heap_leaves_one_components_covariance_alone():
    x = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 2000)
    x[:200, 0] = 0.0
    np.testing.assert_allclose(mixture.fit(x, 1).covariances[0], np.cov(x.T, ddof=0))


def test_plain_grids_keep_one_step():
    for seed in range(150):
        rng = np.random.default_rng(seed)
        x = np.round(rng.normal(size=int(10 ** rng.uniform(1.7, 4))) * 10 ** rng.uniform(0.2, 1.5))
        assert mixture.fit(x, 1)._sample.rounding[0].cells is None


def test_cells_follow_the_units_and_not_the_rows_order():
    x = recorded("prorated", 1000)
    ours, theirs = mixture.fit(x, 4), mixture.fit(100 * x[::-1] + 7, 4)
    assert theirs.loglik + len(x) * np.log(100) == pytest.approx(ours.loglik, abs=0.01)
