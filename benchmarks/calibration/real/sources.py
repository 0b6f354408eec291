"""Real data from R's packages and from the reference folder, and peers' answers on them."""

import functools
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.peers.harness import ONE_THREAD

HERE = Path(__file__).parent
REFERENCE = HERE.parents[3] / "shared" / "reference"
# name: (an R expression, subject, visit, response)
REPEATED = {
    "Orthodont": ("nlme::Orthodont", "Subject", "age", "distance"),
    "sleepstudy": ("lme4::sleepstudy", "Subject", "Days", "Reaction"),
    "Milk": ("subset(nlme::Milk, Time <= 6)", "Cow", "Time", "protein"),
    "Oxboys": ("subset(nlme::Oxboys, Occasion <= 6)", "Subject", "Occasion", "height"),
    "ChickWeight": ("subset(ChickWeight, Time %% 4 == 0)", "Chick", "Time", "weight"),
    "Sitka": ("MASS::Sitka", "tree", "Time", "size"),
    "epil": ("MASS::epil", "subject", "period", "y"),
}


def from_r(expression, program="Rscript"):
    """The data frame that an R expression gives."""
    code = f"write.csv(as.data.frame({expression}), row.names = FALSE)"
    return pd.read_csv(io.StringIO(subprocess.check_output([program, "-e", code], text=True)))


def name_of(expression):
    """The data set in an R expression, for a table."""
    name = re.sub(r"get\(data\((\w+), package = '(\w+)'\)\)", r"\2::\1", expression)
    name = name.partition("[")[0]
    return name + ")" * (name.count("(") - name.count(")"))


@functools.cache
def repeated(name):
    """Subjects with every visit, by visits, less each visit's mean."""
    expression, subject, visit, response = REPEATED[name]
    wide = from_r(expression).pivot(index=subject, columns=visit, values=response).dropna()
    return (wide - wide.mean()).to_numpy()


def ask_peer(script, table, *arguments, variable=None):
    """The table that a script prints for `table`, or None if its packages are missing.

    `variable` names an environment variable that may hold another interpreter.
    """
    default = "Rscript" if script.endswith(".R") else sys.executable
    if (program := shutil.which(os.environ.get(variable or "", default))) is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "data.csv"), index=False)
        command = [program, str(HERE / "scripts" / script), str(path), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | ONE_THREAD)
    if done.returncode:
        print(f"(skipped {script}: {' '.join(done.stderr.split())[-200:]})", file=sys.stderr)
        return None
    return pd.read_csv(io.StringIO(done.stdout))
