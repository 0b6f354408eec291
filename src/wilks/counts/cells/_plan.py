"""Which rows `subject` sums, and the designs of the sums."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wilks._arrays import Integers
from wilks._design import Design
from wilks._design.blocks import absorbing
from wilks._design.formula import variables_of
from wilks._design.labels import identify, is_factor
from wilks._text import counted, listed
from wilks.counts.cells._groups import crossed, first_rows, label_by, summed_sheet
from wilks.counts.data._experiment import Summing
from wilks.counts.kernels._groups import label_rows, read_blocked

# More visits than a study has, and fewer cells than its best-covered donor.
MOST_VALUES_PER_SUBJECT = 200


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Plan:
    """One analysis: some of the sheet's rows, and the sum to which each goes."""

    rows: Integers
    groups: Integers
    sheet: pd.DataFrame
    designs: dict[str, Design]
    summing: Summing | None

    @property
    def sums_rows(self) -> bool:
        return len(self.sheet) < len(self.rows)


class Planner:
    """Reads the designs on distinct rows alone, so that many cells never make a tall matrix."""

    def __init__(
        self, sheet: pd.DataFrame, designs: Mapping[str, Any], subject: list[Hashable]
    ) -> None:
        self.sheet, self.subject = sheet, subject
        self.subjects = label_by(sheet, subject) if subject else np.arange(len(sheet))
        self.designs = {
            name: design if isinstance(design, str) else read_blocked(design, sheet, name)
            for name, design in designs.items()
        }
        self.variables: dict[Hashable, pd.Series] = {}
        columns: list[Any] = []
        for design in self.designs.values():
            if isinstance(design, str):
                self.variables |= variables_of(design, sheet)
            else:
                columns.append(label_rows(design.every_column))
        for label, column in self.variables.items():
            if is_factor(column):
                identify(column, label)  # Two spellings of a level may lie in different plans.
        self.distinct = crossed([self.subjects, *self.variables.values(), *columns])

    def plan(self, rows: Integers) -> Plan:
        """The analysis of these rows."""
        distinct = crossed([self.distinct[rows]])
        leaders = rows[first_rows(distinct)]
        subjects = crossed([self.subjects[leaders]])
        self.refuse_cell_covariates(leaders)
        designs = {name: self._read(design, leaders, name) for name, design in self.designs.items()}
        sheet = self.sheet if len(rows) == len(self.sheet) else self.sheet.iloc[rows]
        if not self.subject:
            return Plan(rows=rows, groups=distinct, sheet=sheet, designs=designs, summing=None)
        # Distinct values can still give one row of the design, as in I(week > 4).
        merged = crossed([subjects, *(label_rows(each.matrix) for each in designs.values())])
        if len(picks := first_rows(merged)) < len(leaders):
            designs = {name: _with_rows(design, picks) for name, design in designs.items()}
        groups, subjects = merged[distinct], subjects[picks]
        if len(picks) < len(rows):
            varying = [
                name
                for name, column in self.variables.items()
                if name in sheet.columns and _most_values(column.iloc[leaders[picks]], subjects) > 1
            ]
            sheet = summed_sheet(sheet, groups, list(dict.fromkeys(self.subject + varying)))
        summing = Summing(columns=tuple(self.subject), subjects=subjects, n_rows=len(rows))
        return Plan(rows=rows, groups=groups, sheet=sheet, designs=designs, summing=summing)

    def _read(self, design: str | Design, rows: Integers, name: str) -> Design:
        if isinstance(design, Design):
            return _with_rows(design, rows)
        sheet = self.sheet.iloc[rows]
        outside = {
            str(label): column.array[rows]
            for label, column in self.variables.items()
            if label not in sheet.columns
        }
        return read_blocked(design, sheet.assign(**outside), name)

    def refuse_cell_covariates(self, rows: Integers) -> None:
        """Raise if a number that is measured on each cell would stop these rows being summed."""
        leaders = rows[first_rows(crossed([self.distinct[rows]]))]
        subjects = crossed([self.subjects[leaders]])
        if (most := int(np.bincount(subjects).max())) <= MOST_VALUES_PER_SUBJECT:
            return
        numeric = [
            name
            for name, column in self.variables.items()
            if not is_factor(column)
            and _most_values(column.iloc[leaders], subjects) > MOST_VALUES_PER_SUBJECT
        ]
        if numeric or any(isinstance(design, Design) for design in self.designs.values()):
            raise ValueError(
                f"{f'Column {listed(numeric)}' if numeric else 'The design'} differs from cell to "
                f"cell: it would leave one {listed(self.subject)} with {counted(most, 'row')} that "
                f"cannot be summed, over the limit of {MOST_VALUES_PER_SUBJECT}. Leave it out "
                "(size factors already allow for depth), use its mean in each subject, or cut it "
                "into a few bins with pandas.qcut."
            )


def _most_values(column: pd.Series, subjects: Integers) -> int:
    """The most distinct values within one subject."""
    return int(np.bincount(subjects[first_rows(crossed([subjects, column]))]).max())


def _with_rows(design: Design, rows: Integers) -> Design:
    return absorbing(design.label, design.every_column[rows], design.every_name, design.formula)
