"""Every entry point at its usual size and ten times that: python -m benchmarks.peers.growth

Arguments choose a family (`mixture`, `covariance`, `counts`) or one table, such as `crossed`.
Each job is a call, the name of its fastest peer, and a function that gives the peer's seconds.
"""

import sys
import time
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.mixture import GaussianMixture

import wilks
from benchmarks.peers.counts import run_on
from benchmarks.peers.covariance import peer_seconds
from benchmarks.peers.harness import print_header, print_row, run_on_table, seconds, time_peer
from wilks import counts, covariance, mixture

SIMULATED = {"n_boot": 99, "rng": 0, "n_jobs": 1}
FEW = SIMULATED | {"n_boot": 19}


def times(factor, timer, *arguments):
    """For a peer that does only part of the job."""
    return lambda: (part := timer(*arguments)) and factor * part


def skewed_groups(rows, columns, components):
    rng = np.random.default_rng(7)
    centres = 4 * rng.normal(size=(components, columns))
    return centres[rng.integers(components, size=rows)] + rng.gamma(9, 1 / 3, (rows, columns))


def mixture_jobs(rows=500, columns=2, components=2):
    x, k = skewed_groups(rows, columns, components), components
    fit, theirs = mixture.fit(x, k), GaussianMixture(k, random_state=0).fit(x)
    restarted = GaussianMixture(k, n_init=20 + 10 * k, random_state=0)
    mclust = partial(time_peer, "mclust.R", pd.DataFrame(x))
    fitting = partial(mixture.fit, x, k, n_jobs=1)
    jobs = {
        "mixture.fit": (fitting, "scikit-learn, one start", lambda: seconds(lambda: theirs.fit(x))),
        "the same": (fitting, "with as many starts", lambda: seconds(lambda: restarted.fit(x), 1)),
        "predict": (
            partial(fit.predict, x),
            "scikit-learn",
            lambda: seconds(lambda: theirs.predict(x)),
        ),
        "wilks.bootstrap, mixture": (
            partial(wilks.bootstrap, fit, **SIMULATED),
            "mclust",
            partial(mclust, "errors", "VVV", k, 99),
        ),
        "mixture.lrt": (
            partial(mixture.lrt, x, k, **SIMULATED),
            "mclust",
            partial(mclust, "bootstrap", "VVV", k, 99),
        ),
        "mixture.select": (
            partial(mixture.select, x, k=range(1, k + 2), n_jobs=1),
            "mclust",
            partial(mclust, "select", k + 1),
        ),
    }
    if (columns, components) == (2, 2):
        tallies = np.random.default_rng(7).poisson(np.abs(3 * x[:, 0]))
        jobs["mixture.em_test"] = partial(mixture.em_test, x[:, 0], 2), "", lambda: None
        jobs["mixture.lrt, Poisson"] = (
            partial(mixture.lrt, tallies, 2, family="poisson", **SIMULATED),
            "flexmix",
            times(33, time_peer, "flexmix.R", pd.DataFrame({"x": tallies}), 2, 3),
        )
    return jobs


def block_jobs(rows=400, columns=3):
    """Two components of each other kind, and what follows a fit."""
    rng, x = np.random.default_rng(7), skewed_groups(rows, columns, 2)
    table = pd.DataFrame(x).add_prefix("x")
    items = (table > table.median()).mask(rng.random(x.shape) < 0.2, True).astype(int)
    gapped = table.mask((rng.random(x.shape) < 0.05) & (np.arange(columns) > 0))
    floors = table.quantile(0.05)
    censored, bounds = table.clip(lower=floors, axis=1), {c: (floors[c], None) for c in table}
    covariates = table.assign(age=rng.normal(size=rows), id=np.arange(rows) // 4)
    regression = "x0 ~ " + " + ".join(table.columns[1:])
    kinds = {
        "gaps, VVI": (gapped, {"missing": "ignore", "covariance": "VVI"}),
        "gaps, VVV": (gapped, {"missing": "ignore"}),
        "limits, VVI": (censored, {"bounds": bounds, "covariance": "VVI"}),
        "limits, VVV": (censored, {"bounds": bounds}),
        "gaps, t": (gapped, {"missing": "ignore", "family": "t"}),
        "t": (table, {"family": "t"}),
        "skew-t": (table, {"family": "skew-t"}),
        "items": (items, {"family": "categorical"}),
        "mixed columns": (table.join(items.astype(bool).add_prefix("is_")), {"covariance": "VVI"}),
        "membership": (covariates.drop(columns="id"), {"membership": "~ age"}),
        "regression": (regression, {"data": covariates}),
        "growth": (regression, {"data": covariates, "subject": "id", "random": "~ 1"}),
    }
    calls = {}
    for name, (data, options) in kinds.items():
        calls[f"fit, {name}"] = partial(mixture.fit, data, 2, **options, n_jobs=1)
        calls[f"lrt, {name}"] = partial(mixture.lrt, data, 1, **options, **FEW)
    fit, classes = mixture.fit(table, 2), calls["fit, items"]()
    return alone(
        calls
        | {
            "standard errors": lambda: replace(fit).summary(),
            "bootstrap, cases": partial(wilks.bootstrap, fit, kind="cases", **SIMULATED),
            "bootstrap, own statistic": partial(
                wilks.bootstrap, fit, statistic=lambda refit: refit.entropy, **SIMULATED
            ),
            "distal": partial(fit.distal, covariates["age"]),
            "predictors": partial(fit.predictors, "~ age", covariates),
            "goodness_of_fit": partial(classes.goodness_of_fit, **FEW),
            "lrt_many": partial(mixture.lrt_many, table, 2, **SIMULATED),
        }
    )


def structure_jobs(subjects=300, visits=4):
    rng, (ids, when) = np.random.default_rng(7), np.indices((subjects, visits)).reshape(2, -1)
    y = rng.normal(size=(subjects, visits)).cumsum(axis=1).ravel()
    data = pd.DataFrame({"id": ids, "t": when, "visit": when, "y": y + rng.normal(size=len(y))})
    data = data[when < rng.integers(visits // 2, 2 * visits, subjects)[ids]]
    model = {"formula": "y ~ t", "data": data, "subject": "id", "time": "t"}
    fit, mmrm = partial(covariance.fit, **model), partial(peer_seconds, "mmrm", data, "y ~ t")
    serial = [fit(structure=name) for name in ("ar1", "arh1")]
    names = {"cs": "cs", "csh": "csh", "ar1": "ar1", "arh1": "ar1h", "toeplitz": "toep"}
    # With 40 visits, mmrm's larger structures need over 14 GB of memory.
    return {
        "covariance.fit, unstructured": (
            partial(fit, structure="unstructured"),
            "mmrm",
            lambda: mmrm("us") if visits < 40 else None,
        ),
        "covariance.select, five structures": (
            partial(covariance.select, **model, structures=list(names)),
            "mmrm",
            lambda: mmrm(*names.values()) if visits < 40 else None,
        ),
        "wilks.lrt, ar1 v arh1": (
            partial(wilks.lrt, *serial, reference="bootstrap", **FEW),
            "mmrm",
            times(FEW["n_boot"], lambda: mmrm("ar1", "ar1h") if visits < 40 else None),
        ),
    }


def glmm_jobs(name, data, formula):
    """A REML fit, and a bootstrap beside as many warm-started fits."""
    fit = covariance.fit(formula, data)

    @cache
    def glmm():
        table = data.assign(draw0=fit.simulate(0), draw1=fit.simulate(1))
        return run_on_table("glmm_mixed.py", table, formula, variable="GLMM_PYTHON") or {}

    return {
        f"{name}: fit": (
            partial(covariance.fit, formula, data),
            "glmm",
            lambda: glmm().get("seconds"),
        ),
        f"{name}: bootstrap, REML": (
            partial(wilks.bootstrap, fit, **SIMULATED),
            "glmm",
            times(SIMULATED["n_boot"], lambda: glmm().get("warm")),
        ),
    }


def alone(calls):
    return {name: (call, "", lambda: None) for name, call in calls.items()}


def inference_jobs(name, data, units, null, fit, alternative):
    """What follows a fit. `null` has a smaller covariance, and `alternative` a larger mean."""

    def afresh(call):
        """A fit keeps what it has computed, so each call gets a copy that has not."""
        return lambda: call(replace(fit, _solution=replace(fit._solution)))

    calls = {
        "refit": partial(fit.refit, data["y"]),
        "summary": afresh(repr),
        "anova": afresh(lambda own: own.anova()),
        "marginal_means": afresh(lambda own: own.marginal_means("arm")),
        "predict": afresh(lambda own: own.predict(data)),
        "predict, intervals": afresh(lambda own: own.predict(data[:100], interval="prediction")),
        "covariance_table": afresh(lambda own: own.covariance_table()),
        "compare": partial(wilks.compare, [null, fit]),
        "lrt, default": partial(wilks.lrt, null, fit, **FEW),
        "lrt, normal": partial(wilks.lrt, null, fit, reference="normal", **FEW),
        "lrt, mean": partial(wilks.lrt, fit, alternative, **FEW),
        "bootstrap, parametric": partial(wilks.bootstrap, fit, **FEW),
    }
    if fit.random_covariance:
        calls["random_tests"] = partial(fit.random_tests, **FEW)
    if fit.n_obs < fit.n_rows:
        calls["bootstrap, cases"] = partial(wilks.bootstrap, fit, kind="cases", **FEW)
    calls["power, 4 studies"] = partial(wilks.power, null, fit, n=units, n_sim=4, rng=0, n_jobs=1)
    return alone({f"{name}: {call}": job for call, job in calls.items()})


def repeated_jobs(subjects=200, visits=5, covariates=2):
    """A twentieth of the visits are missed, anywhere."""
    rng, (ids, t) = np.random.default_rng(7), np.indices((subjects, visits)).reshape(2, -1)
    data = pd.DataFrame(rng.normal(size=(subjects, covariates))[ids]).add_prefix("x")
    mean, effects = "y ~ arm + " + " + ".join(data), rng.normal(size=(2, subjects))[:, ids]
    data = data.assign(id=ids, t=t, y=rng.normal(effects[0] + effects[1] * t / visits))
    data = data.assign(arm=np.where(ids % 2, "a", "b"))[rng.random(len(data)) > 0.05]
    fit = partial(covariance.fit, data=data, subject="id", time="t", method="ml")
    slopes = [fit(mean + terms) for terms in ("+ (1 | id)", "+ (t | id)", "+ t + (t | id)")]
    serial = [fit(mean, structure="independent")]
    serial += [fit(mean + terms, structure="ar1") for terms in ("", "+ t")]
    exact = partial(wilks.lrt, serial[0], slopes[0], reference="exact", rng=0, n_jobs=1)
    return (
        glmm_jobs("slopes", data, mean + " + t + (1 + t | id)")
        | inference_jobs("slopes", data, subjects, *slopes)
        | alone({"intercepts: lrt, exact": exact})
        | inference_jobs("ar1", data, subjects, *serial)
    )


def crossed_jobs(subjects=40, items=20):
    rng, (s, i) = np.random.default_rng(7), np.indices((subjects, items)).reshape(2, -1)
    y = rng.normal(rng.normal(size=subjects)[s] + rng.normal(size=items)[i])
    arm = np.where((s + i) % 2, "a", "b")
    data = pd.DataFrame({"s": s, "i": i, "arm": arm, "u": rng.random(len(s)), "y": y})
    formulas = [f"y ~ arm + (1 | s){own}" for own in ("", " + (1 | i)", " + u + (1 | i)")]
    fits = [covariance.fit(formula, data, method="ml") for formula in formulas]
    beside_glmm = glmm_jobs("crossed", data, formulas[1])
    return beside_glmm | inference_jobs("crossed", data, subjects, *fits)


def series_jobs(subjects=20, visits=30):
    """Long series, with a fiftieth of the visits missed."""
    rng, (ids, t) = np.random.default_rng(7), np.indices((subjects, visits)).reshape(2, -1)
    y = lfilter([1], [1, -0.6], rng.normal(size=(subjects, visits))).ravel()
    data = pd.DataFrame({"id": ids, "t": t, "y": y})[rng.random(len(y)) > 0.02]
    fit = partial(covariance.fit, "y ~ t", data, subject="id", time="t")
    serial = partial(fit, structure="ar1")
    mixed = serial(random="~ 1")
    calls = {
        "fit, ar1": serial,
        "fit, ar1 and intercepts": partial(serial, random="~ 1"),
        "predict, the same": lambda: replace(mixed).predict(data),
        "simulate, the same": partial(mixed.simulate, 0),
        "bootstrap, the same": partial(wilks.bootstrap, mixed, **FEW),
        "lrt, independent v ar1": partial(wilks.lrt, fit(structure="independent"), serial(), **FEW),
    }
    # Twenty subjects cannot determine a parameter for each of hundreds of visits.
    if visits < 100:
        for structure in "arh1", "toeplitz", "antedependence":
            calls[f"fit, {structure}"] = partial(fit, structure=structure)
    return alone({f"gapped series: {call}": job for call, job in calls.items()})


def count_jobs(genes=10_000, samples=10):
    y, sheet, _ = counts.simulate(genes, (samples // 2, samples // 2), rng=7)

    def edgepython():
        designs = "~ condition", "~ 1"
        result, _ = run_on("edgepython_ql.py", [], y, sheet, *designs, variable="EDGEPYTHON_PYTHON")
        return result and result["seconds"]

    test = partial(counts.lrt, y, sheet, full="~ condition", reduced="~ 1", n_jobs=1)
    fit = partial(counts.fit, y, sheet, "~ condition", n_jobs=1)
    return {
        "counts.lrt": (lambda: test().to_frame(), "edgepython", edgepython),
        "counts.fit": (lambda: fit().to_frame(), "", lambda: None),
    }


LARGER = {
    mixture_jobs: {"rows": 5_000, "columns": 20, "components": 20},
    block_jobs: {"rows": 4_000, "columns": 30},
    structure_jobs: {"subjects": 3_000, "visits": 40},
    repeated_jobs: {"subjects": 2_000, "visits": 50, "covariates": 20},
    crossed_jobs: {"subjects": 400, "items": 200},
    series_jobs: {"subjects": 200, "visits": 300},
    count_jobs: {"genes": 100_000, "samples": 100},
}
FAMILIES = {
    "mixture": [mixture_jobs, block_jobs],
    "covariance": [structure_jobs, repeated_jobs, crossed_jobs, series_jobs],
    "counts": [count_jobs],
}


def is_chosen(build, names):
    in_family = any(build in FAMILIES.get(name, ()) for name in names)
    return not names or in_family or build.__name__.removesuffix("_jobs") in names


def seconds_unwarmed(call):
    """Covariance models compile nothing, so a call that takes a while is timed only once."""
    began = time.perf_counter()
    call()
    first = time.perf_counter() - began
    return first if first > 0.3 else seconds(call, 2)


def measure(job, timer):
    """Our seconds, and the peer's over them, as text."""
    ours, theirs = timer(job[0]), job[2]()
    return ours, f"{float(f'{theirs / ours:.2g}'):,g}" if theirs else ""


if __name__ == "__main__":
    for build, sizes in LARGER.items():
        if not is_chosen(build, sys.argv[1:]):
            continue
        print_header("Call", "Peer", "ms (ratio)", *(f"{axis} x 10" for axis in sizes))
        timer = seconds_unwarmed if build in FAMILIES["covariance"] else seconds
        larger = [build(**{axis: size}) for axis, size in sizes.items()]
        for name, job in build().items():
            usual, ratio = measure(job, timer)
            grown = [measure(jobs[name], timer) if name in jobs else None for jobs in larger]
            cells = [f"{1e3 * usual:.3g} ({ratio})"]
            cells += [f"x{pair[0] / usual:.1f} ({pair[1]})" if pair else "" for pair in grown]
            print_row(name, job[1], *(cell.removesuffix(" ()") for cell in cells))
