"""The kernels, compiled for older CPUs: python -m benchmarks.peers.targets"""

import json
import os
import subprocess
import sys
import tempfile

import numpy as np

from benchmarks.peers.harness import print_header, print_row, seconds
from wilks import counts, datasets, mixture

TARGETS = {
    "this CPU": {},
    "AVX2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"},
    "generic x86-64": {"NUMBA_CPU_NAME": "generic"},
}


def measure():
    geyser, (y, sheet, _) = datasets.faithful(), counts.simulate(20_000, (6, 6), rng=0)
    jobs = [
        lambda: mixture.lrt(geyser, 2, rng=0, n_jobs=1).null_distribution,
        lambda: counts.lrt(y, sheet, full="~ condition", reduced="~ 1", n_jobs=1).pvalue,
    ]
    print(json.dumps([(seconds(job), job().tolist()) for job in jobs]))


def main():
    print_header("Target", "Mixture test, ms", "Changed", "Count test, ms", "Changed")
    first = None
    for name, variables in TARGETS.items():
        with tempfile.TemporaryDirectory() as cache:
            code = "from benchmarks.peers.targets import measure; measure()"
            inherited = {key: value for key, value in os.environ.items() if "NUMBA_CPU" not in key}
            env = inherited | variables | {"NUMBA_CACHE_DIR": cache}
            found = json.loads(subprocess.check_output([sys.executable, "-c", code], env=env))
        first, cells = first or found, []
        for (time, values), (_, base) in zip(found, first, strict=True):
            changed = ~np.isclose(values, base, rtol=1e-3, atol=0.0, equal_nan=True)
            cells += [round(1e3 * time), f"{changed.mean():.1%}"]
        print_row(name, *cells)


if __name__ == "__main__":
    main()
