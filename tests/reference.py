"""Other packages' answers on real data, which live beside the checkout and may be absent."""

import json
from pathlib import Path

import pandas as pd
import pytest

FOLDER = Path(__file__).parents[2] / "shared" / "reference"

needs_reference = pytest.mark.skipif(not FOLDER.is_dir(), reason="no reference data")


def read_cases(name):
    return json.loads((FOLDER / name).read_text()) if FOLDER.is_dir() else []


def read_table(name, **options):
    return pd.read_csv(FOLDER / name, **options)
