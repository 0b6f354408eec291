"""Long bootstraps, and many tests at once: python -m benchmarks.peers.scaling"""

import resource
import time

import numpy as np
from distributed import Client, LocalCluster
from scipy import stats

from benchmarks.peers.harness import print_header, print_row
from wilks import mixture

LOOPED = 100


def timed(job):
    began = time.perf_counter()
    result = job()
    return time.perf_counter() - began, result


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def long_bootstrap():
    x = np.random.default_rng(0).normal(size=100)
    mixture.lrt(x, 1, n_boot=20_000, n_jobs=2)
    print_header("A million replicates, n = 100", "Replicates/s", "Growth of peak memory, MiB")

    def report(name, **options):
        before = peak_mib()
        seconds, test = timed(lambda: mixture.lrt(x, 1, n_boot=10**6, rng=0, **options))
        print_row(name, f"{1e6 / seconds:,.0f}", round(peak_mib() - before))
        return test.null_distribution

    local = report("two threads", n_jobs=2)
    cluster = LocalCluster(2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        mixture.lrt(x, 1, n_boot=20_000, executor=client)
        began = time.process_time()
        assert np.array_equal(report("two Dask workers", executor=client), local)
        print(f"\nThe client and scheduler used {time.process_time() - began:.2f} s of CPU.")


def many_tests():
    columns = np.random.default_rng(1).normal(size=(100, 10_000))
    looped, _ = timed(lambda: [mixture.lrt(x, 1, n_jobs=1) for x in columns.T[:LOOPED]])
    looped *= columns.shape[1] / LOOPED
    seconds, tests = timed(lambda: mixture.lrt_many(columns, 1, rng=0, n_jobs=1))
    print_header("Columns", "lrt_many, s", "A loop of lrt, ratio", "p <= 0.05", "KS p, uniformity")
    uniformity = float(stats.kstest(tests.pvalue, "uniform").pvalue)
    share = f"{np.mean(tests.pvalue <= 0.05):.1%}"
    print_row("10,000 of 100 rows", seconds, looped / seconds, share, uniformity)


if __name__ == "__main__":
    long_bootstrap()
    many_tests()
