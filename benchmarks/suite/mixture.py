import numpy as np

import wilks
from wilks import mixture


def groups(n, d, k):
    rng = np.random.default_rng(0)
    return 2 * rng.normal(size=(k, d))[rng.integers(k, size=n)] + rng.normal(size=(n, d))


class Fit:
    params = ([200, 1_000_000], [1, 5, 20])
    param_names = ("n", "d")

    def setup(self, n, d):
        self.x = groups(n, d, 3)
        self.fit = mixture.fit(self.x[:200], 3)

    def time_fit(self, n, d):
        mixture.fit(self.x, 3, n_jobs=1)

    def peakmem_fit(self, n, d):
        mixture.fit(self.x, 3, n_jobs=1)

    def time_predict(self, n, d):
        self.fit.predict(self.x)


class Choose:
    params = ([200, 2_000], [1, 4])
    param_names = ("n", "d")

    def setup(self, n, d):
        self.x = groups(n, d, 2)
        mixture.fit(self.x, 2)

    def time_lrt(self, n, d):
        mixture.lrt(self.x, 2, rng=0, n_jobs=1)

    def time_select(self, n, d):
        mixture.select(self.x, n_jobs=1)


class OneColumn:
    params = ([100, 1_000],)
    param_names = ("n",)

    def setup(self, n):
        self.x = groups(n, 1, 2)
        self.counts = np.random.default_rng(0).poisson(np.exp(self.x[:, 0] / 2))
        self.columns = np.random.default_rng(0).normal(size=(n, 10))
        self.pair = [mixture.fit(self.x, k) for k in (1, 2)]
        mixture.fit(self.counts, 2, family="poisson")

    def time_poisson_lrt(self, n):
        mixture.lrt(self.counts, 2, family="poisson", rng=0, n_jobs=1)

    def time_em_test(self, n):
        mixture.em_test(self.x, 1)

    def time_lrt_many(self, n):
        mixture.lrt_many(self.columns, 1, rng=0, n_jobs=1)

    def time_bootstrap(self, n):
        wilks.bootstrap(self.pair[1], rng=0, n_jobs=1)

    def peakmem_bootstrap(self, n):
        self.time_bootstrap(n)

    def time_power(self, n):
        wilks.power(*self.pair, n=n, n_sim=50, rng=0, n_jobs=1)


def timeraw_import_and_test():
    return "from wilks import datasets, mixture; mixture.lrt(datasets.galaxies(), 1)"
