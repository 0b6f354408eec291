"""What a formula may name, and the types that it reads."""

import datetime
import pickle
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from wilks._design import read_contrast, read_design
from wilks._design.labels import by_label

AGE = np.array([31.0, 45, 52, 60, 38, 47, 71, 29])
DATA = pd.DataFrame({"arm": list("abababab"), "age": AGE}, index=list("stuvwxyz"))
OFFSET = 7


def column(formula, data=DATA):
    return read_design(formula, data).every_column[:, -1]


def test_formulas_see_the_callers_locals_and_globals():
    middle, squared = 50, lambda x: x**2
    design = read_design("~ squared(age - middle + OFFSET)", DATA)
    np.testing.assert_allclose(design.matrix[:, 1], squared(AGE - middle + OFFSET))


def test_a_comprehension_sees_its_functions_locals():
    middle = 50
    designs = [read_design("~ I(age - middle - shift)", DATA) for shift in (0, 1)]
    np.testing.assert_allclose(designs[1].matrix[:, 1], AGE - middle - 1)


def test_a_callers_variable_hides_no_column_or_transform():
    C, age, scale, AGE = 1.0, 0, 4, 10
    design = read_design("~ C(arm) + center(age) + I(age**2 / scale / AGE)", DATA)
    assert design.rank == 4 * C + age
    np.testing.assert_allclose(design.matrix[:, -1], DATA["age"] ** 2 / scale / AGE)


def test_a_callers_series_is_matched_by_label():
    dose = pd.Series(np.arange(8.0), DATA.index)[::-1]
    assert read_design("~ dose", DATA).matrix[:, 1].tolist() == sorted(dose)


def test_a_missing_column_is_not_taken_from_a_module_or_number():
    for name in "datetime", "OFFSET", "nothing":
        with pytest.raises(ValueError, match=f"'{name}' is not a column.*'arm' and 'age'"):
            read_design(f"~ {name}", DATA)


@pytest.mark.parametrize(
    ("term", "name", "expected"),
    [
        ("I(age - age.mean())", "age", AGE - AGE.mean()),
        ("Q('base line')", "base line", AGE),
        ("np.log(NP)", "NP", np.log(AGE)),
        ("Größe", "Größe", AGE),
        ("âge", unicodedata.normalize("NFD", "âge"), AGE),
        ("age", "\ufeffage", AGE),
        ("I(~(age > 50) * 1)", "age", AGE <= 50),
    ],
)
def test_ways_to_name_a_column(term, name, expected):
    np.testing.assert_allclose(column(f"~ {term}", DATA.rename(columns={"age": name})), expected)


@pytest.mark.parametrize(
    "convert",
    [
        Decimal,
        lambda x: Decimal(x) if x % 2 else float(x),
        lambda x: datetime.date(2020, 1, 1) + datetime.timedelta(x),
        lambda x: datetime.timedelta(x),
    ],
)
def test_decimals_and_dates_are_numbers(convert):
    values = pd.Series([convert(int(x)) for x in AGE - AGE.min()], DATA.index, dtype=object)
    np.testing.assert_allclose(column("~ age", DATA.assign(age=values)), AGE - AGE.min())


def test_two_encodings_of_an_accent_are_refused():
    arms = ["témoin", unicodedata.normalize("NFD", "témoin"), "drug", "drug"] * 2
    with pytest.raises(ValueError, match="accent"):
        read_design("~ arm", DATA.assign(arm=arms))


def test_a_design_with_lambdas_and_modules_can_be_pickled():
    numpy, halve = np, lambda x: x / 2
    design = read_design("~ arm * halve(numpy.sqrt(age))", DATA)
    row = read_contrast("arm", pickle.loads(pickle.dumps(design))).rows[0]
    assert row[-1] == pytest.approx(halve(numpy.sqrt(AGE.mean())))


def test_labelled_values_are_matched_or_refused():
    values = pd.Series([1, 2, 3], ["c", " A", "b"])
    assert by_label(values, pd.Index(list("abc")), "w").tolist() == [2, 3, 1]
    assert by_label(pd.Series([1, 2, 3]), pd.Index([2, 1, 0]), "w").tolist() == [3, 2, 1]
    assert by_label(pd.Series([1, 2, 3]), pd.Index(list("cab")), "w").tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="w has no entry for 'd'"):
        by_label(values, pd.Index(list("abd")), "w")
    with pytest.raises(ValueError, match="more than once"):
        by_label(pd.Series([1, 2, 3], list("aab")), pd.Index(list("aba")), "w")
