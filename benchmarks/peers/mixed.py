"""Crossed and nested random effects, beside glmm.

    python -m benchmarks.peers.mixed [name ... | million]

GLMM_PYTHON may name an interpreter that has glmm. Set OPENBLAS_NUM_THREADS=1, and on a CPU with
AVX-512 also OPENBLAS_CORETYPE=Haswell, for AVX2. The real data are from lme4 and mlmRev.
"""

import resource
import sys
import time
from functools import partial

import numpy as np
import pandas as pd

import wilks
from benchmarks.calibration.real.sources import from_r
from benchmarks.peers.harness import print_header, print_row, run_on_table, seconds
from wilks import covariance


def experiment(subjects, items):
    """Everybody sees every item, in one of four conditions; all three effects vary by both."""
    rng = np.random.default_rng(0)
    s, i = np.indices((subjects, items)).reshape(2, -1)
    z = np.column_stack([np.ones(len(s)), (s + i) % 2 - 0.5, (s // 2 + i // 2) % 2 - 0.5])
    root = np.array([[1, 0.2, 0.1], [0, 0.4, 0.1], [0, 0, 0.3]])
    effects = (rng.normal(size=(subjects, 3))[s] + 0.7 * rng.normal(size=(items, 3))[i]) @ root
    y = rng.normal((z * (effects + 0.3)).sum(axis=1))
    return pd.DataFrame({"y": y, "a": z[:, 1], "b": z[:, 2], "s": s, "i": i})


THREE_EFFECTS = "y ~ a + b + (1 + a + b | s) + (1 + a + b | i)"
# name: (an R expression or a function that gives the data, the formula)
MODELS = {
    "sleepstudy": ("lme4::sleepstudy", "Reaction ~ Days + (1 + Days | Subject)"),
    "Penicillin": ("lme4::Penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)"),
    "ScotsSec": ("mlmRev::ScotsSec", "attain ~ verbal + (1 | primary) + (1 | second)"),
    "56 x 32": (partial(experiment, 56, 32), THREE_EFFECTS),
    "100 x 40": (partial(experiment, 100, 40), THREE_EFFECTS),
    "Chem97": ("mlmRev::Chem97", "score ~ gcsescore + (1 | lea) + (1 | school)"),
    "Chem97, slopes": ("mlmRev::Chem97", "score ~ gcsecnt + (1 + gcsecnt | school)"),
    "egsingle": (
        "mlmRev::egsingle",
        "math ~ year + (1 + year | schoolid) + (1 + year | childid)",
    ),
    "star": (
        "subset(mlmRev::star, !is.na(math), c(math, yrs, id, tch, sch))",
        "math ~ yrs + (1 | id) + (1 | tch) + (1 | sch)",
    ),
    "InstEval": ("lme4::InstEval", "y ~ service + (1 | s) + (1 | d)"),
    "InstEval, dept": ("lme4::InstEval", "y ~ service + (1 | s) + (1 | d) + (1 | dept)"),
}


def compare(name):
    source, formula = MODELS[name]
    table = from_r(source) if isinstance(source, str) else source()
    job = partial(covariance.fit, formula, table)
    fit, ours = job(), seconds(job, 3 if len(table) > 10_000 else 30)
    n_boot = int(np.clip(3 / ours, 20, 999))
    began = time.perf_counter()
    wilks.bootstrap(fit, n_boot=n_boot, rng=0, n_jobs=1, progress=False)
    replicate = (time.perf_counter() - began) / n_boot
    draws = {f"draw{seed}": fit.simulate(seed) for seed in range(3)}
    if peer := run_on_table(
        "glmm_mixed.py", table.assign(**draws), formula, variable="GLMM_PYTHON"
    ):
        ratios = peer["seconds"] / ours, 1e3 * replicate, peer["warm"] / replicate
        gap = f"{fit.loglik - peer['loglik']:.0e}"
        print_row(name, f"{len(table):,}", 1e3 * ours, 1e3 * peer["seconds"], *ratios, gap)


def million():
    rng = np.random.default_rng(0)
    s, i, x = rng.integers(6_000, size=10**6), rng.integers(4_000, size=10**6), rng.random(10**6)
    y = rng.normal(x + rng.normal(size=6_000)[s] + 0.5 * rng.normal(size=4_000)[i])
    began = time.perf_counter()
    covariance.fit("y ~ x + (1 | s) + (1 | i)", pd.DataFrame({"y": y, "x": x, "s": s, "i": i}))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print_header("Rows", "Levels", "Seconds", "Peak memory of the process, GiB")
    print_row("1,000,000", "6,000 x 4,000", time.perf_counter() - began, peak)


def main():
    names = sys.argv[1:] or ["million", *MODELS]
    if "million" in names:
        million()
    print_header(
        "Model",
        "Rows",
        "wilks, ms",
        "glmm",
        "Ratio",
        "A replicate, ms",
        "Ratio",
        "Ours less theirs",
    )
    for name in names:
        if name != "million":
            compare(name)


if __name__ == "__main__":
    main()
