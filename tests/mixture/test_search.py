import numpy as np
import pytest
from scipy import special

from tests.mixture import naive
from wilks import mixture


@pytest.mark.parametrize("model", ["VVV", "VVI", "VII", "EEE", "VEV"])
@pytest.mark.parametrize("d", [2, 3, 5])
def test_the_order_of_the_columns_changes_nothing(model, d):
    # With no real groups there are many local maxima, and the starts decide.
    x = np.random.default_rng(d).standard_t(5, (200, d))
    fits = [mixture.fit(columns, 4, covariance=model) for columns in (x, x[:, ::-1])]
    assert fits[0].loglik == pytest.approx(fits[1].loglik, abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_the_items_changes_nothing(seed):
    x = np.random.default_rng(seed).integers(3, size=(300, 6))
    fits = [mixture.fit(items, 4, family="categorical") for items in (x, x[:, ::-1])]
    assert fits[0].loglik == pytest.approx(fits[1].loglik, abs=1e-2)


@pytest.mark.parametrize("kind", ["plain", "weighted", "sampled", "incomplete"])
def test_groups_far_apart_are_fitted_as_if_alone(kind):
    """Starts are then screened on one group's rows, which must not change where they lead."""
    rng, n = np.random.default_rng(0), 15_000 if kind == "sampled" else 150
    parts = [naive.clusters(n, 2, 2, seed, gap=3) + 100 * seed for seed in range(3)]
    counts = rng.integers(1, 4 if kind == "weighted" else 2, (3, n))
    for part in parts if kind == "incomplete" else ():
        part[rng.random(n) < 0.1, 1] = np.nan
    alone = [
        mixture.fit(part, 2, sample_weight=own, missing="ignore").loglik
        for part, own in zip(parts, counts, strict=True)
    ]
    sizes = counts.sum(axis=1)
    expected = sum(alone) + special.xlogy(sizes, sizes / sizes.sum()).sum()
    together = mixture.fit(np.vstack(parts), 6, sample_weight=counts.ravel(), missing="ignore")
    assert together.loglik == pytest.approx(expected, abs=0.01)


def test_latent_classes_come_near_a_thorough_search():
    """One class too many gives a flat likelihood with many maxima."""
    rng, gaps = np.random.default_rng(0), []
    for seed in range(12):
        classes = [mixture.Categorical(rng.dirichlet(np.ones(3), 10)) for _ in range(2)]
        x = mixture.Mixture(classes).sample(500, rng=seed)
        usual, thorough = (mixture.fit(x, 3, family="categorical", n_starts=n) for n in (None, 200))
        gaps.append(thorough.loglik - usual.loglik)
    assert np.mean(gaps) < 0.6
