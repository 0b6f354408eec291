"""One fit of many components beside scikit-learn: python -m benchmarks.peers.many_components

The code was not tuned to the real data, which come from R packages. scikit-learn has no limits, so
both fit without them. Nor has it floors, so it can earn likelihood from tied values; the last
column compares with the maximum that its best fit leads to under ours.
"""

from functools import partial
from statistics import geometric_mean, median
from timeit import timeit

import numpy as np
from sklearn.mixture import GaussianMixture

from benchmarks.calibration.real.sources import from_r, name_of
from benchmarks.peers.harness import print_header, print_row, seconds
from wilks import mixture

KINDS = {"VVV": "full", "VVI": "diag", "EEE": "tied", "VII": "spherical"}
REAL = [
    ("carData::Wells[2:3]", 7, "VVV"),
    ("get(data(Ionosphere, package = 'mlbench'))[3:34]", 8, "VVI"),
    ("cluster::xclara", 9, "VII"),
    ("get(data(PimaIndiansDiabetes2, package = 'mlbench'))[c(2, 3, 6:8)]", 10, "EEE"),
    ("robustbase::radarImage", 12, "VVV"),
    ("mlmRev::Gcsemv[4:5]", 14, "VVI"),
    ("survival::flchain[c('age', 'kappa', 'lambda')]", 16, "VVV"),
    ("mlmRev::Hsb82[c('ses', 'mAch', 'meanses')]", 20, "EEE"),
    ("mlmRev::star[c('exp', 'read', 'math')]", 25, "VVI"),
    ("carData::MplsStops[c('lat', 'long')]", 30, "VVV"),
]


def simulated(k, spread):
    """20,000 rows about k centres, whose sd is `spread` times that within a group."""
    rng = np.random.default_rng(0)
    centres = spread * rng.normal(size=(k, 5))
    return centres[rng.integers(k, size=20_000)] + rng.normal(size=(20_000, 5))


def as_mixture(peer):
    (k, d), matrices = peer.means_.shape, peer.covariances_
    if peer.covariance_type in ("diag", "spherical"):
        matrices = matrices.reshape(k, -1, 1) * np.eye(d)
    pairs = zip(peer.means_, np.broadcast_to(matrices, (k, d, d)), strict=True)
    components = [
        mixture.Normal(mean, covariance=(matrix + matrix.T) / 2) for mean, matrix in pairs
    ]
    return mixture.Mixture(components, peer.weights_)


def main():
    cases = [
        (name_of(source), from_r(source).dropna().to_numpy(float), k, model)
        for source, k, model in REAL
    ]
    cases += [("simulated, clear groups", simulated(k, 5), k, "VVV") for k in (15, 30)]
    ratios = []
    print_header("Data", "Size", "Model", "wilks, ms", "Ratio", "Over its best of ten", "Floored")
    for name, x, k, model in cases:
        job = partial(mixture.fit, x, k, covariance=model, bounds=None, n_jobs=1)
        ours = seconds(job, repeats=1)
        peers = [
            GaussianMixture(k, covariance_type=KINDS[model], random_state=s) for s in range(10)
        ]
        theirs = median(timeit(partial(peer.fit, x), number=1) for peer in peers)
        loglik, best = job().loglik, max(peers, key=lambda peer: peer.score(x))
        leads = loglik - len(x) * best.score(x), loglik - job(init=as_mixture(best)).loglik
        ratios.append(theirs / ours)
        size = "{:,} x {}".format(*x.shape)
        print_row(
            name,
            size,
            f"{model}, {k}",
            round(1e3 * ours),
            ratios[-1],
            *(f"{lead:.1f}" for lead in leads),
        )
    print_row("Geometric mean", "", "", "", geometric_mean(ratios), "", "")


if __name__ == "__main__":
    main()
