"""One fit of many components beside scikit-learn: python -m benchmarks.peers.many_components

The code was not tuned to the real data, which come from R packages. scikit-learn has no limits, so
both fit without them.
"""

from functools import partial
from statistics import geometric_mean, median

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


def main():
    cases = [
        (name_of(source), from_r(source).dropna().to_numpy(float), k, model)
        for source, k, model in REAL
    ]
    cases += [("simulated, clear groups", simulated(k, 5), k, "VVV") for k in (15, 30)]
    ratios = []
    print_header("Data", "Size", "Model", "wilks, ms", "Ratio", "Over its best of ten")
    for name, x, k, model in cases:
        job = partial(mixture.fit, x, k, covariance=model, bounds=None, n_jobs=1)
        ours = seconds(job, repeats=1)
        peers = [
            GaussianMixture(k, covariance_type=KINDS[model], random_state=s) for s in range(10)
        ]
        theirs = median(seconds(partial(peer.fit, x), repeats=1) for peer in peers)
        lead = job().loglik - len(x) * max(peer.score(x) for peer in peers)
        ratios.append(theirs / ours)
        size = "{:,} x {}".format(*x.shape)
        print_row(name, size, f"{model}, {k}", round(1e3 * ours), ratios[-1], f"{lead:.1f}")
    print_row("Geometric mean", "", "", "", geometric_mean(ratios), "")


if __name__ == "__main__":
    main()
