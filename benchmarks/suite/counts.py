from wilks import counts


class Genes:
    params = ([2_000, 20_000], [3, 30])
    param_names = ("genes", "per_group")

    def setup(self, genes, per_group):
        self.y, self.sheet, _ = counts.simulate(genes, (per_group, per_group), rng=0)
        self.time_lrt(genes, per_group)
        self.fit = counts.fit(self.y, self.sheet, "~ condition", n_jobs=1)

    def time_lrt(self, genes, per_group):
        counts.lrt(self.y, self.sheet, full="~ condition", reduced="~ 1", n_jobs=1)

    def peakmem_lrt(self, genes, per_group):
        self.time_lrt(genes, per_group)

    def time_fit(self, genes, per_group):
        counts.fit(self.y, self.sheet, "~ condition", n_jobs=1).to_frame()

    def time_wald(self, genes, per_group):
        self.fit.wald("condition")

    def time_simulate(self, genes, per_group):
        counts.simulate(genes, (per_group, per_group), rng=0)


def timeraw_import_and_test():
    return (
        "from wilks import counts; y, sheet, _ = counts.simulate(2000, rng=0);"
        "counts.lrt(y, sheet, full='~ condition', reduced='~ 1')"
    )
