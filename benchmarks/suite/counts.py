import numpy as np
import pandas as pd
from scipy import sparse

from wilks import counts

from .memory import added_by


class Genes:
    params = ([2_000, 20_000], [3, 30])
    param_names = ("genes", "per_group")

    def setup(self, genes, per_group):
        self.y, self.sheet, _ = counts.simulate(genes, (per_group, per_group), rng=0)
        self.time_lrt(genes, per_group)
        self.fit = counts.fit(self.y, self.sheet, "~ condition", n_jobs=1)

    def time_lrt(self, genes, per_group):
        counts.lrt(self.y, self.sheet, full="~ condition", reduced="~ 1", n_jobs=1)

    def track_mebibytes_lrt(self, genes, per_group):
        return added_by(self.time_lrt, genes, per_group)

    def time_fit(self, genes, per_group):
        counts.fit(self.y, self.sheet, "~ condition", n_jobs=1).to_frame()

    def time_size_factors(self, genes, per_group):
        counts.size_factors(self.y)

    def time_wald(self, genes, per_group):
        self.fit.wald("condition")

    def time_threshold(self, genes, per_group):
        self.fit.wald("condition", threshold=1)

    def time_simulate(self, genes, per_group):
        counts.simulate(genes, (per_group, per_group), rng=0)


class Donors:
    params = ([10, 100],)
    param_names = ("donors",)

    def setup(self, donors):
        rng = np.random.default_rng(0)
        donor, visit = np.indices((donors, 2)).reshape(2, -1)
        self.sheet = pd.DataFrame({"donor": donor.astype(str), "visit": visit, "arm": donor % 2})
        levels = rng.lognormal(3, 1.5, 2_000) * rng.gamma(10, 0.1, (donors, 2_000))
        self.y = rng.poisson(levels[donor] * rng.gamma(20, 0.05, (len(donor), 2_000)))
        self.cells = sparse.csr_array(rng.poisson(np.repeat(self.y, 50, axis=0) / 500))
        self.cell_sheet = self.sheet.loc[self.sheet.index.repeat(50)].reset_index(drop=True)
        self.time_pairs(donors)
        self.time_random_intercept(donors)

    def time_pairs(self, donors):
        counts.lrt(self.y, self.sheet, full="~ donor + visit", reduced="~ donor", n_jobs=1)

    def time_random_intercept(self, donors):
        designs = {"full": "~ visit + arm", "reduced": "~ visit"}
        counts.lrt(self.y, self.sheet, subject="donor", n_jobs=1, **designs)

    def time_pseudobulk(self, donors):
        counts.pseudobulk(self.cells, "donor", samples=self.cell_sheet)

    def track_mebibytes_pseudobulk(self, donors):
        return added_by(self.time_pseudobulk, donors)


def timeraw_import_and_test():
    return (
        "from wilks import counts; y, sheet, _ = counts.simulate(2000, rng=0);"
        "counts.lrt(y, sheet, full='~ condition', reduced='~ 1')"
    )
