import numpy as np
import pandas as pd

import wilks
from wilks import covariance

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

    def peakmem_select(self, subjects, visits):
        self.time_select(subjects, visits)

    def time_lrt(self, subjects, visits):
        wilks.lrt(*self.pair, reference="bootstrap", rng=0, n_jobs=1)

    def time_bootstrap(self, subjects, visits):
        wilks.bootstrap(self.pair[1], rng=0, n_jobs=1)

    def time_compare(self, subjects, visits):
        wilks.compare(self.pair).to_frame()


def timeraw_import_and_fit():
    return (
        "import numpy; from wilks import covariance;"
        "covariance.fit_wide(numpy.random.default_rng(0).normal(size=(50, 4)), structure='ar1')"
    )
