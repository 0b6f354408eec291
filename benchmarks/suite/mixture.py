import numpy as np
import pandas as pd

import wilks
from wilks import mixture

from .memory import added_by


def groups(n, d, k):
    rng = np.random.default_rng(0)
    return 2 * rng.normal(size=(k, d))[rng.integers(k, size=n)] + rng.normal(size=(n, d))


class Fit:
    params = ([200, 1_000_000], [1, 5, 20])
    param_names = ("n", "d")
    timeout = 600  # In one column the groups overlap, so the long fit is in doubt.

    def setup(self, n, d):
        self.x = groups(n, d, 3)
        self.fit = mixture.fit(self.x[:200], 3)

    def time_fit(self, n, d):
        mixture.fit(self.x, 3, n_jobs=1)

    def track_mebibytes_fit(self, n, d):
        return added_by(self.time_fit, n, d)

    def time_predict(self, n, d):
        self.fit.predict(self.x)


class ManyComponents:
    params = ([8, 30],)
    param_names = ("k",)

    def setup(self, k):
        self.x = groups(20_000, 5, k)
        mixture.fit(self.x[:200], 2)

    def time_fit(self, k):
        mixture.fit(self.x, k, n_jobs=1)


class Gaps:
    params = ([3, 30], ["normal", "t"])
    param_names = ("d", "family")

    def setup(self, d, family):
        x = groups(1_000, d, 2)
        self.x = np.where(np.random.default_rng(1).random(x.shape) < 0.03, np.nan, x)
        self.time_fit(d, family)

    def time_fit(self, d, family):
        mixture.fit(self.x, 2, family=family, missing="ignore", n_jobs=1)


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

    def track_mebibytes_bootstrap(self, n):
        return added_by(self.time_bootstrap, n)

    def time_power(self, n):
        wilks.power(*self.pair, n=n, n_sim=50, rng=0, n_jobs=1)


class Classes:
    params = ([500, 5_000],)
    param_names = ("n",)

    def setup(self, n):
        rng = np.random.default_rng(0)
        self.people = pd.DataFrame({"age": rng.normal(size=n), "score": rng.normal(size=n)})
        ill = rng.logistic(size=n) < self.people["age"].to_numpy()
        self.items = pd.DataFrame(rng.random((n, 8)) < 0.2 + 0.6 * ill[:, None]).add_prefix("q")
        self.fit = mixture.fit(self.items, 2)
        self.time_membership(n)
        self.time_goodness_of_fit(n)

    def time_membership(self, n):
        mixture.fit(self.items, 2, membership="~ age", data=self.people, n_jobs=1).summary()

    def time_three_step(self, n):
        self.fit.distal(self.people["score"])
        self.fit.predictors("~ age", self.people)

    def time_goodness_of_fit(self, n):
        self.fit.goodness_of_fit(n_boot=99, rng=0, n_jobs=1)


class Regressions:
    params = ([200, 2_000], ["normal", "poisson", "growth"])
    param_names = ("subjects", "model")

    def setup(self, subjects, model):
        rng = np.random.default_rng(0)
        ids, t = np.indices((subjects, 5)).reshape(2, -1)
        y = rng.poisson(np.exp(2 + 0.2 * t * (ids % 2) + rng.normal(0, 0.1, subjects)[ids]))
        own = {"random": "~ t"} if model == "growth" else {"family": model}
        data = pd.DataFrame({"id": ids, "t": t, "y": y})
        self.options = own | {"data": data, "subject": "id", "n_jobs": 1}
        self.time_fit(subjects, model)

    def time_fit(self, subjects, model):
        mixture.fit("y ~ t", 2, **self.options)

    def track_mebibytes_fit(self, subjects, model):
        return added_by(self.time_fit, subjects, model)

    def time_lrt(self, subjects, model):
        mixture.lrt("y ~ t", 1, n_boot=99, rng=0, **self.options)


def timeraw_import_and_test():
    return "from wilks import datasets, mixture; mixture.lrt(datasets.galaxies(), 1)"
