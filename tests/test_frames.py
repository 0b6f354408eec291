"""Polars frames, and files as people save them, give the answers of a clean pandas frame."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.covariance.naive import trial
from wilks import counts, covariance, datasets, mixture


def polars(frame):
    return pl.read_csv(frame.to_csv(index=False).encode())


def saved(frame, **options):
    """With blank lines at the end, a row of commas, and stray spaces and case in the header."""
    header, *rows = frame.to_csv(index=False).splitlines()
    lines = [header.upper().replace(",", " , "), *rows, "," * header.count(","), "", ""]
    return pd.read_csv(io.StringIO("\r\n".join(lines)), **options)


def test_mixtures():
    frame = pd.DataFrame(datasets.faithful())
    assert mixture.fit(polars(frame), 2).loglik == pytest.approx(mixture.fit(frame, 2).loglik)
    assert mixture.fit(saved(frame), 2).loglik == pytest.approx(mixture.fit(frame, 2).loglik)


@pytest.mark.parametrize("convert", [polars, saved])
def test_covariance(convert):
    data = trial(20)
    ours, theirs = (
        covariance.fit("y ~ t * arm", rows, subject="id", time="t", structure="ar1")
        for rows in (data, convert(data))
    )
    np.testing.assert_allclose(theirs.coef, ours.coef)


def test_an_enum_orders_the_visits():
    data, names = trial(20), ["start", "early", "late", "end"]
    visits = pl.Series(np.array(names)[pd.factorize(data["t"], sort=True)[0]], dtype=pl.Enum(names))
    ours, theirs = (
        covariance.fit("y ~ arm", rows, subject="id", time="t", structure="ar1")
        for rows in (data, polars(data).with_columns(t=visits))
    )
    assert theirs.loglik == pytest.approx(ours.loglik)


@pytest.mark.parametrize("convert", [polars, lambda frame: saved(frame, index_col=0)])
def test_counts(convert):
    y, sheet, _ = counts.simulate(100, rng=0)
    by_gene = y if len(y) == 100 else y.T
    ours, theirs = (
        counts.lrt(*tables, full="~ condition", reduced="~ 1")
        for tables in [
            (y, sheet),
            (convert(by_gene.reset_index()), convert(sheet.reset_index()[::-1])),
        ]
    )
    np.testing.assert_allclose(theirs.pvalue, ours.pvalue)
    assert theirs.genes.tolist() == ours.genes.tolist()
