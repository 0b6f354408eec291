"""How often the default `select` finds one group in one population whose values tie.

python -m benchmarks.calibration.real.ties [runs]
"""

import sys

import numpy as np

from wilks import mixture

CORRELATIONS = np.array([[1.0, 0.6, 0.1], [0.6, 1.0, -0.3], [0.1, -0.3, 1.0]])


def scores(rng, z, skipped):
    """The mean of those of five seven-point items that were answered."""
    items = np.clip(np.round(4 + 0.6 * z[..., None] + 0.8 * rng.normal(size=(*z.shape, 5))), 1, 7)
    gaps = rng.random(items.shape) < skipped
    gaps[..., 0] &= ~gaps.all(axis=-1)
    return np.nanmean(np.where(gaps, np.nan, items), axis=-1)


def partly(rng, share, some, others):
    return np.where(rng.random(np.shape(others)) < share, some, others)


def preferred(rng, x):
    """Readings to 2, of which many go to the nearest 10 or 5."""
    rest = partly(rng, 0.2, 5 * np.round(x / 5), 2 * np.round(x / 2))
    return partly(rng, 0.4, 10 * np.round(x / 10), rest)


# Each records standard normal values z.
RECORDINGS = {
    "not rounded": lambda rng, z: z,
    "grid of 0.6 sd": lambda rng, z: np.round(z / 0.6),
    "prorated, 0.7% skipped": lambda rng, z: scores(rng, z, 0.007),
    "prorated, 10% skipped": lambda rng, z: scores(rng, z, 0.1),
    "log of values to 0.1": lambda rng, z: np.log(np.exp(0.25 * z).round(1)),
    "log of whole numbers": lambda rng, z: np.log(np.exp(2.5 + 0.5 * z).round()),
    "2% to one decimal": lambda rng, z: partly(rng, 0.02, (2 * z).round(1), (2 * z).round()),
    "50% to one decimal": lambda rng, z: partly(rng, 0.5, (2 * z).round(1), (2 * z).round()),
    "90% to one decimal": lambda rng, z: partly(rng, 0.9, (2 * z).round(1), (2 * z).round()),
    "70% unrounded": lambda rng, z: partly(rng, 0.7, 3 * z, (3 * z).round()),
    "preferred digits": lambda rng, z: preferred(rng, 125 + 15 * z),
    "inches as whole cm": lambda rng, z: (2.54 * (67 + 3 * z).round()).round(),
    "half in inches": lambda rng, z: partly(
        rng, 0.5, (2.54 * (67 + 3 * z).round()).round(1), (2.54 * (67 + 3 * z)).round()
    ),
    "Fahrenheit as Celsius": lambda rng, z: (((98 + 2 * z).round() - 32) / 1.8).round(1),
    "kg as whole pounds": lambda rng, z: (2.2046 * (70 + 6 * z).round()).round(),
    "Celsius as Fahrenheit": lambda rng, z: (1.8 * (20 + 4 * z).round() + 32).round(),
    "pounds as kg to 0.1": lambda rng, z: (0.4536 * (150 + 20 * z).round()).round(1),
    "mg/dl as mmol/l": lambda rng, z: ((95 + 12 * z).round() / 18).round(1),
    "5% imputed, off the grid": lambda rng, z: partly(rng, 0.05, 0.137, (3 * z).round()),
    "5% at the mean": lambda rng, z: partly(rng, 0.05, 0.0, z),
    "independent items": lambda rng, z: np.digitize(
        rng.normal(size=z.shape), [-1.7, -1.1, -0.6, 0.4]
    ),
}


def choices(name, n, d, runs):
    """The k that is chosen in each run."""
    for run in range(runs):
        rng = np.random.default_rng([run, n, d])
        z = rng.multivariate_normal(np.zeros(d), CORRELATIONS[:d, :d], n)
        yield mixture.select(RECORDINGS[name](rng, z), n_jobs=1, progress=False).best.k


def main(runs=20):
    cells = [(n, d) for d in (1, 3) for n in (300, 1500, 6000)]
    print("| Runs with k = 1 |", " | ".join(f"{n} x {d}" for n, d in cells), "|")
    for name in RECORDINGS:
        found = (list(choices(name, n, d, runs)).count(1) for n, d in cells)
        print(f"| {name} |", " | ".join(f"{ones}/{runs}" for ones in found), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
