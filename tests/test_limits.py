"""Input past a stated limit is refused before anything of its size is allocated."""

import subprocess
import sys

import pytest

PRELUDE = """
import resource
import numpy as np, pandas as pd, wilks
from scipy import sparse
from wilks import counts, covariance, mixture

def ones(*shape):
    return np.broadcast_to(1.0, shape)

def visits(subjects, each, structure, formula="y ~ 1", **options):
    ids, t = np.indices((subjects, each)).reshape(2, -1)
    data = pd.DataFrame({"id": ids, "t": t, "y": rng.normal(size=len(t))})
    return covariance.fit(formula, data, subject="id", time="t", structure=structure, **options)

def genes(y, design="~ 1"):
    return counts.fit(y, pd.DataFrame({"x": np.arange(y.shape[0])}), design)

rng = np.random.default_rng(0)
x = rng.normal(size=1_000)
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
"""
CALLS = [
    "mixture.fit(ones(5_000, 1_001), 2)",
    "mixture.fit(ones(10**9 + 1), 2)",
    "mixture.fit(x, 201)",
    "mixture.fit(rng.normal(size=(2_000, 500)), 21)",
    "mixture.lrt(x, 1, n_boot=10**8 + 1)",
    "mixture.lrt(x, 1, sample_weight=np.full(1_000, 10**7))",
    "genes(ones(4, 5_000_001))",
    "genes(ones(1_000_001, 2))",
    "genes(ones(40_000, 30_000))",
    "genes(sparse.csr_array((4, 5_000_001)))",
    "genes(ones(50_000, 2), '~ C(x)')",
    "covariance.fit_wide(ones(10**8, 2), structure='cs')",
    "covariance.fit('y ~ 1', dict(y=ones(10**8 + 1), id=ones(10**8 + 1)), subject='id', "
    "structure='cs')",
    "visits(200, 1_000, 'unstructured')",
    "visits(3, 30_000, 'ar1')",
    "visits(50, 20, 'independent', random='~ C(t)')",
]
TRY = """
try:
    {}
    print("accepted")
except (ValueError, MemoryError) as error:
    print(type(error).__name__, error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the memory cap.")
def test_every_limit_refuses_under_a_cap_of_two_gibibytes():
    code = PRELUDE + "".join(TRY.format(call) for call in CALLS)
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    for call, line in zip(CALLS, lines, strict=True):
        assert line.startswith("ValueError"), f"{call}: {line}"
        assert "limit" in line or "must" in line, f"{call}: {line}"
