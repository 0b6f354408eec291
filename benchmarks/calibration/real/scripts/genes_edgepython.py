"""edgepython's robust quasi-likelihood test, with the arguments and output of genes.R."""

import sys
import warnings

import edgepython as ep
import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

warnings.simplefilter("ignore")
group, block = (np.array(labels.split(",")) for labels in sys.argv[3:5])
design = np.column_stack([pd.get_dummies(block), group == group[-1]]).astype(float)


def test(y):
    kept = np.asarray(ep.filter_by_expr(y, group=group))
    normalised = ep.calc_norm_factors(ep.make_dgelist(counts=y[kept]))
    fit = ep.glm_ql_fit(normalised, design, robust=True)
    pvalues = np.asarray(ep.glm_ql_ftest(fit, coef=design.shape[1] - 1)["table"]["PValue"])
    found = np.full((len(y), 2), np.nan)
    found[kept] = np.column_stack([pvalues, false_discovery_control(np.nan_to_num(pvalues, nan=1))])
    return pd.DataFrame(found, columns=["pvalue", "padj"])


runs = pd.read_csv(sys.argv[1]).groupby("run")
pd.concat(test(y.drop(columns="run").to_numpy()) for _, y in runs).to_csv(sys.stdout, index=False)
