import numpy as np
import pandas as pd

import wilks
from wilks import covariance

from .memory import added_by

COLUMNS = {"subject": "id", "time": "t"}


class Visits:
    params = ([100, 1_000], [4, 12])
    param_names = ("subjects", "visits")

    def setup(self, subjects, visits):
        rng = np.random.default_rng(0)
        self.wide = rng.normal(size=(subjects, visits)) + rng.normal(size=(subjects, 1))
        ids, times = np.indices(self.wide.shape).reshape(2, -1)
        self.data = pd.DataFrame({"id": ids, "t": times, "y": self.wide.ravel()})
        self.pair = [self.fit(structure) for structure in ("cs", "unstructured")]

    def fit(self, structure):
        return covariance.fit("y ~ t", self.data, structure=structure, **COLUMNS)

    def time_fit(self, subjects, visits):
        self.fit("unstructured").coef_table()

    def time_fit_wide(self, subjects, visits):
        covariance.fit_wide(self.wide, structure="ar1")

    def time_select(self, subjects, visits):
        covariance.select("y ~ t", self.data, **COLUMNS)

    def track_mebibytes_select(self, subjects, visits):
        return added_by(self.time_select, subjects, visits)

    def time_lrt(self, subjects, visits):
        wilks.lrt(*self.pair, reference="bootstrap", rng=0, n_jobs=1)

    def time_bootstrap(self, subjects, visits):
        wilks.bootstrap(self.pair[1], rng=0, n_jobs=1)

    def time_compare(self, subjects, visits):
        wilks.compare(self.pair).to_frame()


class GappedSeries:
    params = (100, 1_000)
    param_names = ("visits",)

    def setup(self, visits):
        rng, (ids, t) = np.random.default_rng(0), np.indices((20, visits)).reshape(2, -1)
        y = rng.normal(rng.normal(size=20)[ids])
        self.data = pd.DataFrame({"id": ids, "t": t, "y": y})[rng.random(len(y)) > 0.02]
        self.null = covariance.fit("y ~ t + (1 | id)", self.data, **COLUMNS)
        self.fit = self.time_fit(visits)

    def time_fit(self, visits):
        return covariance.fit("y ~ t + (1 | id)", self.data, structure="ar1", **COLUMNS)

    def track_mebibytes_fit(self, visits):
        return added_by(self.time_fit, visits)

    def time_lrt(self, visits):
        wilks.lrt(self.null, self.fit, n_boot=19, rng=0, n_jobs=1)

    def time_predict(self, visits):
        self.fit.predict(self.data.head(500), interval="prediction")

    def time_simulate(self, visits):
        self.fit.simulate(0)


class Crossed:
    params = ([30, 300], [20, 200])
    param_names = ("subjects", "items")

    def setup(self, subjects, items):
        rng = np.random.default_rng(0)
        s, i = np.indices((subjects, items)).reshape(2, -1)
        y = rng.normal(rng.normal(size=subjects)[s] + rng.normal(size=items)[i])
        self.data = pd.DataFrame({"s": s, "i": i, "x": (s + i) % 2 - 0.5, "y": y})
        self.fit = self.time_fit(subjects, items)

    def time_fit(self, subjects, items):
        return covariance.fit("y ~ x + (1 + x | s) + (1 | i)", self.data)

    def track_mebibytes_fit(self, subjects, items):
        return added_by(self.time_fit, subjects, items)

    def time_fit_and_anova(self, subjects, items):
        self.time_fit(subjects, items).anova()

    def time_predict(self, subjects, items):
        self.fit.predict(self.data.head(500), interval="prediction")

    def time_covariance_table(self, subjects, items):
        self.fit.covariance_table()

    def time_random_tests(self, subjects, items):
        self.fit.random_tests(n_boot=19, rng=0, n_jobs=1)


def timeraw_import_and_fit():
    return (
        "import numpy; from wilks import covariance;"
        "covariance.fit_wide(numpy.random.default_rng(0).normal(size=(50, 4)), structure='ar1')"
    )
