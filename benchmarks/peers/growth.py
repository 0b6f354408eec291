"""How time grows with ten times the data: python -m benchmarks.peers.growth"""

from functools import partial

import numpy as np
import pandas as pd

import wilks
from benchmarks.peers.harness import print_header, print_row, seconds
from wilks import counts, covariance, mixture


def skewed_groups(rows, columns, components):
    rng = np.random.default_rng(7)
    centres = 4 * rng.normal(size=(components, columns))
    return centres[rng.integers(components, size=rows)] + rng.gamma(9, 1 / 3, (rows, columns))


def mixture_jobs(rows=500, columns=2, components=2):
    x = skewed_groups(rows, columns, components)
    one, tallies = x[:, 0], np.random.default_rng(7).poisson(np.abs(3 * x[:, 0]))
    fit, simulated = mixture.fit(x, components), {"n_boot": 99, "rng": 0, "n_jobs": 1}
    jobs = {
        "mixture.fit": partial(mixture.fit, x, components, n_jobs=1),
        "predict": partial(fit.predict, x),
        "wilks.bootstrap, mixture": partial(wilks.bootstrap, fit, **simulated),
        "mixture.lrt": partial(mixture.lrt, x, components, **simulated),
        "mixture.select": partial(mixture.select, x, k=range(1, components + 2), n_jobs=1),
    }
    if (columns, components) == (2, 2):
        jobs["mixture.em_test"] = partial(mixture.em_test, one, 2)
        jobs["mixture.lrt, Poisson"] = partial(
            mixture.lrt, tallies, 2, family="poisson", **simulated
        )
    return jobs


def covariance_jobs(subjects=300, visits=4):
    rng, (ids, times) = np.random.default_rng(7), np.indices((subjects, visits)).reshape(2, -1)
    y = rng.normal(size=(subjects, visits)).cumsum(axis=1).ravel()
    data = pd.DataFrame({"id": ids, "t": times, "y": y + rng.normal(size=len(y))})
    data = data[times < rng.integers(visits // 2, 2 * visits, subjects)[ids]]
    model = {"formula": "y ~ t", "data": data, "subject": "id", "time": "t"}
    pair = [covariance.fit(**model, structure=name) for name in ("ar1", "arh1")]
    simulated = {"n_boot": 99, "rng": 0, "n_jobs": 1}
    return {
        "covariance.fit, unstructured": partial(covariance.fit, **model, structure="unstructured"),
        "covariance.select": partial(covariance.select, **model),
        "wilks.lrt, covariance": partial(wilks.lrt, *pair, reference="bootstrap", **simulated),
    }


def count_jobs(genes=10_000, samples=10):
    y, sheet, _ = counts.simulate(genes, (samples // 2, samples // 2), rng=7)
    return {
        "counts.lrt": partial(counts.lrt, y, sheet, full="~ condition", reduced="~ 1", n_jobs=1),
        "counts.fit": lambda: counts.fit(y, sheet, "~ condition", n_jobs=1).to_frame(),
    }


LARGER = {
    mixture_jobs: {"rows": 5_000, "columns": 20, "components": 20},
    covariance_jobs: {"subjects": 3_000, "visits": 40},
    count_jobs: {"genes": 100_000, "samples": 100},
}

if __name__ == "__main__":
    print_header("Call", "ms", "Time with ten times the")
    for build, sizes in LARGER.items():
        larger = {axis: build(**{axis: size}) for axis, size in sizes.items()}
        for name, job in build().items():
            usual = seconds(job)
            ratios = (
                f"{axis}: {seconds(jobs[name], 1) / usual:.1f}"
                for axis, jobs in larger.items()
                if name in jobs
            )
            print_row(name, 1e3 * usual, "; ".join(ratios))
