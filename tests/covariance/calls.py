"""A seeded generator of valid calls of `covariance.fit`.

To cover a new option, add a function to OPTIONS that draws it, and teach `dense_covariance` what
it means. To cover a new threshold in the code, add a size on each side of it to EDGES.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import linalg

from tests.covariance import naive
from wilks import covariance
from wilks._structures.definitions import NAMES
from wilks.covariance._rows import structure_parameters

PARTS = ("independent", "cs", "ar1", "arh1", "toeplitz", "exponential", "unstructured", "own")
# Beside the others, random effects are not identified.
WITH_RANDOM = ("independent", "diagonal", "ar1", "arh1", "exponential")
MEANS = {
    "1": lambda d: [],
    "t + x": lambda d: [d["t"], d["x"]],
    "arm * t": lambda d: [d["arm"] == "b", d["t"], (d["arm"] == "b") * d["t"]],
    "arm + C(t)": lambda d: [d["arm"] == "b", *(d["t"] == t for t in np.unique(d["t"])[1:])],
}
# What each threshold separates: a call's fixed choices, with the size that crosses it last.
EDGES = [
    # Matrices of up to 16 rows are factorised inline: of visits, coefficients and parameters.
    *({"structure": "ar1", "mean": "1", "n": 20, "m": m} for m in (15, 16, 17)),
    *({"structure": "cs", "mean": "arm + C(t)", "n": 20, "m": m} for m in (15, 16)),
    *({"structure": "diagonal", "mean": "1", "n": 20, "m": m} for m in (16, 17)),
    # Past 64 rows, a chain with fewer subjects than rows uses the average information.
    *({"structure": "ar1", "mean": "t + x", "n": 4, "m": m} for m in (64, 65)),
    *({"structure": "ar1", "mean": "1", "n": n, "m": 65} for n in (64, 66)),
    # From 128 rows whiteners are squared as triangles, and past 256 multiplied in slabs.
    *({"structure": "exponential", "mean": "1", "n": 3, "m": m} for m in (127, 128, 256, 257)),
    *({"structure": "ar1", "mean": "1", "n": n, "m": 257} for n in (255, 259)),
    # Past 100 parameters there are fewer starts in reserve.
    *({"structure": "unstructured", "mean": "1", "n": 80, "m": m} for m in (13, 14)),
    # Rows are rotated if they outnumber the random effects, of which 12 is the most.
    *({"structure": "independent", "n": 60, "m": 16, "effects": k} for k in (11, 12)),
    *({"structure": "independent", "n": 60, "effects": 3, "m": m} for m in (3, 4)),
    # Rotated patterns of up to three rows have unrolled loops.
    *({"structure": "independent", "n": 60, "m": 6, "effects": k} for k in (3, 4)),
    # Enough patterns with gaps share the factor of all the visits.
    *({"structure": "toeplitz", "gaps": "scattered", "n": 50, "m": m} for m in (5, 16)),
]


class Decay(covariance.Structure):
    """A user's structure, whose correlation falls with the square of time."""

    def matrix(self, theta, times):
        near = np.exp(-(np.subtract.outer(times, times) ** 2))
        return theta[0] * np.eye(len(times)) + theta[1] * near

    def start(self, times, variance):
        return [variance / 2, variance / 2]

    def bounds(self, times):
        return [(0, None), (0, None)]


@dataclass
class Call:
    """`kinds` says how the structure is made: one name, or a combination and its parts."""

    data: pd.DataFrame
    mean: str
    kinds: tuple
    options: dict = field(default_factory=dict)
    bars: str = ""  # random terms and offsets in the formula

    def fit(self, data=None, **changes):
        data = self.data if data is None else data
        return covariance.fit(
            f"y ~ {self.mean}{self.bars}", data, subject="id", **self.options | changes
        )


def pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


def draw_data(rng, n, m, gaps):
    times = np.cumsum(rng.choice([1, 1, 2], m)).astype(float)
    y = rng.normal(size=(n, m + 1))
    y = y[:, 1:] + 0.4 * y[:, :-1] + rng.normal(size=(n, 1)) * (1 + 0.5 * times / times[-1])
    y *= 1 + 0.5 * (np.arange(n)[:, None] % 2)
    if gaps == "dropout":
        y[np.arange(m) >= rng.integers(1, 3 * m, (n, 1))] = np.nan
    elif gaps == "scattered":
        y[rng.random((n, m)) < 0.1] = np.nan
    elif gaps == "a visit":
        y[:, 1] = np.nan
    subject, visit = np.indices((n, m)).reshape(2, -1)
    data = pd.DataFrame(
        {"id": subject, "t": times[visit], "arm": np.array(["a", "b"])[subject % 2]}
    )
    data[["x", *(f"z{i}" for i in range(11))]] = rng.normal(size=(n * m, 12))
    data["side"], data["step"] = visit // max(m // 2, 1), visit % max(m // 2, 1)
    data["site"], data["item"] = subject // 6, (subject // 2 + 3 * visit) % 11
    data["y"] = 10.0 ** rng.integers(-3, 4) * (y.ravel() + pick(rng, [0, 100]))
    return data.set_axis([f"row {i}" for i in range(n * m)])


def components(m):
    return [np.eye(m), np.ones((m, m)), np.minimum.outer(np.arange(m), np.arange(m))]


def draw_structure(rng, call, fixed):
    kind, *parts = call.kinds
    parts = [Decay() if part == "own" else part for part in parts]
    made = {
        "own": Decay,
        "components": lambda: covariance.VarianceComponents(components(call.data["t"].nunique())),
        "kronecker": lambda: covariance.Kronecker(*parts),
        "block_diagonal": lambda: covariance.BlockDiagonal(*parts),
    }
    return made[kind]() if kind in made else kind


def draw_time(rng, call, fixed):
    if len(call.kinds) > 1:
        return ["side", "step"]
    return pick(rng, ["t", None]) if call.kinds[0] in ("independent", "cs") else "t"


def draw_random(rng, call, fixed):
    if "effects" in fixed:
        return "~ " + " + ".join(f"z{i}" for i in range(fixed["effects"] - 1))
    if fixed or call.kinds[0] not in WITH_RANDOM:
        return None
    return pick(rng, [None, "~ 1", "~ x", "~ 0 + x", {"id": "~ 1", "id:side": "~ 0 + z0"}])


def draw_errors(rng, call, fixed):
    adjusted = ["kenward-roger"] if call.options["method"] == "reml" else []
    return pick(rng, [None, "satterthwaite", *adjusted])


def draw_known(rng, call, name, values):
    """A column, in any of the ways that it can be given."""
    column = call.data[name] = pd.Series(values, call.data.index)
    return pick(rng, [name, f"1 * {name}", column[::-1]])


def draw_weights(rng, call, fixed):
    if fixed or rng.random() < 0.6:
        return None
    return draw_known(rng, call, "w", rng.choice([0.5, 1.0, 3.0], len(call.data)))


def draw_offset(rng, call, fixed):
    if fixed or rng.random() < 0.6:
        return None
    offset = draw_known(rng, call, "o", call.data["y"].std() * rng.normal(size=len(call.data)))
    call.data["y"] += call.data["o"]
    if rng.random() < 0.3:
        call.bars += " + offset(o)"
        return None
    return offset


def draw_missing(rng, call, fixed):
    if fixed or "x" not in call.mean or rng.random() < 0.3:
        return "raise"
    call.data.loc[rng.random(len(call.data)) < 0.05, "x"] = np.nan
    return "drop"


def draw_bars(rng, call):
    """Terms that enclose or cross the subjects, which go with any structure."""
    bars = pick(rng, ["", "", "(1 | site)", "(z1 | item)", "(z1 || site) + (1 | item)"])
    for name in "site", "item":
        effects = rng.normal(size=20)[call.data[name]] * (name in bars)
        call.data["y"] += 0.3 * call.data["y"].std() * effects
    if call.kinds[0] in WITH_RANDOM and call.options["random"] is None:
        bars += pick(rng, ["", " + (z2 || id)"]) if bars else ""
    return bars and f" + {bars}"


OPTIONS = {
    "structure": draw_structure,
    "time": draw_time,
    "random": draw_random,
    "group": lambda rng, call, fixed: None if fixed else pick(rng, [None, "arm"]),
    "method": lambda rng, call, fixed: pick(rng, ["reml", "ml"]),
    "max_iter": lambda rng, call, fixed: pick(rng, [500, 2_000]),
    "progress": lambda rng, call, fixed: pick(rng, [None, False]),
    "errors": draw_errors,
    "weights": draw_weights,
    "offset": draw_offset,
    "missing": draw_missing,
}


def draw_call(seed, **fixed):
    """Consecutive seeds go through every kind of structure."""
    rng, every = np.random.default_rng(seed), [*NAMES, "own", "components"]
    every += ["kronecker", "block_diagonal"]
    kind = fixed.get("structure", every[seed % len(every)])
    n_parts = {"kronecker": 2, "block_diagonal": 1}.get(kind, 0)
    kinds = (kind, *(pick(rng, PARTS) for _ in range(n_parts)))
    n, m = (
        fixed.get("n", rng.integers(50, 90)),
        fixed.get("m", 6 if n_parts else rng.integers(4, 7)),
    )
    gaps = [fixed["gaps"]] if "gaps" in fixed else ["none", "dropout"]
    if not fixed:
        gaps += ["scattered", "a visit"] if m > 4 else ["scattered"]
    data = draw_data(rng, n, m, pick(rng, gaps) if n > 4 and m < 65 else "none")
    call = Call(data, fixed.get("mean", pick(rng, MEANS)), kinds)
    for name, draw in OPTIONS.items():
        call.options[name] = draw(rng, call, fixed)
    if not fixed:
        call.bars += draw_bars(rng, call)
    return call


def part(kind, theta, times):
    """One structure's matrix, and the parameters that it leaves."""
    m = len(times)
    sizes = {"independent": 1, "diagonal": m, "csh": m + 1, "arh1": m + 1, "toeplitz": m}
    sizes |= {"toeplitzh": 2 * m - 1, "antedependence": 2 * m - 1, "components": 3}
    size = (sizes | {"unstructured": m * (m + 1) // 2}).get(kind, 2)
    own, rest = theta[:size], theta[size:]
    if kind == "components":
        return np.tensordot(own, components(m), 1), rest
    return Decay().matrix(own, times) if kind == "own" else naive.structure(kind, own, times), rest


def residual_matrix(call, theta):
    kind, *parts = call.kinds
    if kind == "exponential":
        # The correlation is for the smallest gap between two responses of one subject.
        gap = call.data.dropna().groupby("id")["t"].diff().min()
        theta = theta ** [1, np.diff(np.unique(call.data["t"])).min() / gap]
    if not parts:
        matrix, rest = part(kind, theta, np.unique(call.data["t"]))
    else:
        sides, steps = (np.unique(call.data[name]).astype(float) for name in ("side", "step"))
        first, rest = part(parts[0], theta, sides if kind == "kronecker" else steps)
        second, rest = part(parts[-1], rest, steps)
        matrix = np.kron(first, second) if kind == "kronecker" else linalg.block_diag(first, second)
    assert not len(rest)
    return matrix


def dense_covariance(call, rows, residuals, effects):
    """Of some subjects' rows, from the fit's public numbers."""
    visits = np.searchsorted(np.unique(call.data["t"]), rows["t"])
    groups = rows["id"].to_numpy() % len(residuals)
    within = np.array(residuals)[groups[:, None], visits[:, None], visits]
    roots = np.sqrt(np.broadcast_to(rows.get("w", 1.0), len(rows)))
    matrix = np.where(naive.same(rows["id"]), within, 0.0) / np.outer(roots, roots)
    for key, table in effects.items():
        if table.index.nlevels == 1:
            matrix += naive.effects_covariance(rows, key, table)
            continue
        for arm in rows["arm"].unique():
            own = naive.effects_covariance(rows, key, table.loc[arm])
            matrix += own * (rows["arm"] == arm).to_numpy()
    return matrix


def dense_loglik(call, fit, from_covariance=False):
    """At the reported coefficients and parameters. NaN if it needs one that is not reported."""
    data = call.data.dropna()
    x = np.column_stack([np.ones(len(data)), *MEANS[call.mean](data)]).astype(float)
    errors = (data["y"] - data.get("o", 0.0)).to_numpy() - x @ fit.coef.to_numpy()
    residuals = [residual_matrix(call, theta) for theta in np.atleast_2d(fit.parameters)]
    deviance, gram, effects = 0.0, 0.0, fit.random_covariance
    if from_covariance and effects:  # `covariance` includes them, so take the solution found.
        found = structure_parameters(fit._solution.model, fit._solution.theta)
        residuals = [residual_matrix(call, theta) for theta in found]
    elif from_covariance:
        residuals = np.split(fit.covariance.to_numpy(), len(residuals))
    independent = np.zeros(len(data)) if "|" in call.bars else "id"
    for at in data.groupby(independent).indices.values():
        v = dense_covariance(call, data.iloc[at], residuals, effects)
        if np.isnan(v).any():
            return np.nan
        solved = np.linalg.solve(v, np.column_stack([errors[at], x[at]]))
        deviance += np.linalg.slogdet(2 * np.pi * v)[1] + errors[at] @ solved[:, 0]
        gram += x[at].T @ solved[:, 1:]
    if call.options["method"] == "reml":
        deviance += np.linalg.slogdet(gram / (2 * np.pi))[1]
    return -0.5 * deviance
