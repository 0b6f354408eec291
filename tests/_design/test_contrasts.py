"""One rule: other factors get equal weights, covariates their mean, and `at` picks values."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore

from wilks._design import read_contrast, read_design

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "arm": RNG.choice(["drug", "placebo"], 300, p=[0.7, 0.3]),
        "week": RNG.choice([0, 4, 8], 300, p=[0.6, 0.3, 0.1]),
        "sex": RNG.choice(["f", "m"], 300, p=[0.8, 0.2]),
        "base": RNG.lognormal(3, 0.5, 300),
        "y": RNG.normal(size=300),
    }
)
ARM = ("arm", "placebo", "drug")


def estimate(formula, contrast, at=None):
    design = read_design(formula, DATA)
    return read_contrast(contrast, design, at).rows @ np.linalg.lstsq(design.matrix, DATA["y"])[0]


@pytest.mark.parametrize(
    "at", [{}, {"week": 8}, {"week": [4, 8]}, {"WEEK": "8", "sex": "M"}, {"sex": ["f"]}]
)
def test_a_factors_contrast_is_the_plain_average_of_cell_means(at):
    cells = DATA.groupby(["week", "sex", "arm"])["y"].mean().unstack()
    gaps = (cells["placebo"] - cells["drug"]).reset_index(name="gap")
    for name, values in at.items():
        wanted = [str(value).lower() for value in np.atleast_1d(values)]
        gaps = gaps[gaps[name.lower()].astype(str).isin(wanted)]
    for formula, contrast in itertools.product(
        ["~ arm * C(week) * sex", "~ 0 + arm:C(week):sex", "~ C(arm, Sum) * C(week) * sex"],
        [ARM, "arm"],
    ):
        assert estimate(formula, contrast, at) == pytest.approx(gaps["gap"].mean())


def test_the_label_says_what_was_averaged_and_what_was_fixed():
    design = read_design("~ arm * (C(week) + sex + base)", DATA)
    assert read_contrast(ARM, design, {"week": 8}).labels == (
        "arm: placebo over drug, at week = 8 and mean base, averaged over sex",
    )
    plain = read_design("~ arm + sex", DATA)
    assert read_contrast(ARM, plain).labels == ("arm: placebo over drug",)


@pytest.mark.parametrize(
    "term",
    [
        "I(base - np.median(base))",
        "I(base / base.max())",
        "I((base - np.mean(base)) / np.std(base))",
        "I(base - np.quantile(base, [0.2, 0.8])[0])",
        "I(base.sub(base.min()))",
        "center(base)",
        "I(scale(base) + base.iloc[0])",
        "zscore(base)",
    ],
)
def test_the_coding_of_a_covariate_changes_no_contrast(term):
    assert zscore is not None  # The formula calls it.
    quadratic = f"~ arm * ({term} + I({term} ** 2))"
    assert estimate(quadratic, ARM) == pytest.approx(estimate("~ arm * poly(base, 2)", ARM))
    if "zscore" in term:
        with pytest.raises(ValueError, match=r"zscore\(base\) depends on all its rows"):
            estimate(quadratic, ARM, {"base": 30})
    else:
        expected = estimate("~ arm * poly(base, 2)", ARM, {"base": 30})
        assert estimate(quadratic, ARM, {"base": 30}) == pytest.approx(expected)


def test_quantile_groups_are_averaged_like_any_factor():
    design = read_design("~ arm * pd.qcut(base, 3, labels=list('xyz'))", DATA)
    assert read_contrast(ARM, design).rows[0] == pytest.approx([0, 1, 0, 0, 1 / 3, 1 / 3])


def test_a_function_that_has_changed_is_refused():
    settings = {"shift": 0}

    def shifted(x):
        return x + settings["shift"]

    design = read_design("~ arm * shifted(base)", DATA)
    settings["shift"] = 5
    with pytest.raises(ValueError, match="no longer gives"):
        read_contrast(ARM, design)


@pytest.mark.parametrize("name", ["arm:C(week)", "week:arm", "C(week) : ARM"])
def test_an_interactions_name_tests_it_averaged_over_the_rest(name):
    cells = DATA.groupby(["week", "sex", "arm"])["y"].mean().unstack()
    gaps = (cells["placebo"] - cells["drug"]).groupby("week").mean().to_numpy()
    assert estimate("~ arm * C(week) * sex", name) == pytest.approx(gaps[1:] - gaps[0])


def test_a_term_with_a_covariate_is_tested_by_its_slopes():
    slopes = DATA.groupby(["sex", "arm"])[["base", "y"]].apply(
        lambda cell: np.polyfit(cell["base"], cell["y"], 1)[0]
    )
    formula = "~ arm * sex * base"
    gaps = slopes.xs("placebo", level=1) - slopes.xs("drug", level=1)
    assert estimate(formula, "arm:base") == pytest.approx(gaps.mean())
    assert estimate(formula, "base", {"sex": "m"}) == pytest.approx(slopes["m"].mean())
    assert estimate(formula, "base") == pytest.approx(slopes["f", "drug"])


def test_many_factors_cost_no_more_than_their_terms():
    data = pd.DataFrame({f"f{i}": RNG.choice(list("abcde"), 400) for i in range(20)})
    design = read_design(f"~ f0 * ({' + '.join(data.columns[1:])})", data)
    assert read_contrast(("f0", "b", "a"), design).rows.sum() == pytest.approx(1 + 19 * 4 / 5)


def test_at_takes_a_date():
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA["week"], "D")
    design = read_design("~ arm * day", DATA.assign(day=dates))
    assert read_contrast(ARM, design, {"day": "2020-01-06"}).rows[0, -1] == pytest.approx(5)


@pytest.mark.parametrize(
    ("contrast", "at", "message"),
    [
        (ARM, {"sex": "f"}, "no effect"),
        (ARM, {"week": 5}, "no level of 'week' called 5"),
        (ARM, {"y": 0}, "no variable of the mean 'y'"),
        (ARM, {"arm": "drug"}, "cannot also fix"),
        (ARM, {"base": np.nan}, "finite number"),
        (ARM, {"base": -1}, "not finite"),
        (ARM, {"week": []}, "one or more"),
        ("arm[T.placebo]", {"week": 8}, "leave at out"),
        ({"arm[T.placebo]": 1}, {"week": 8}, "leave at out"),
    ],
)
def test_an_at_that_cannot_apply_is_refused(contrast, at, message):
    with pytest.raises(ValueError, match=message):
        estimate("~ arm * (C(week) + np.log(base)) + sex", contrast, at)


def test_weights_in_a_frame_are_matched_by_name():
    frame = pd.DataFrame([{"base": 2.0, "Intercept": 0.0}])
    for weights in frame, frame.T, frame.iloc[0], [{"base": 2}]:
        assert read_contrast(weights, read_design("~ base", DATA)).rows.tolist() == [[0, 2]]
