import re
import subprocess
import sys
from pathlib import Path

import pytest

import wilks
from wilks import datasets

SOURCE = Path(wilks.__file__).parent
FAMILIES = ["counts", "covariance", "mixture"]


def test_datasets():
    assert datasets.faithful().shape == (272, 2)
    assert datasets.galaxies()["velocity"].agg(["size", "min"]).tolist() == [82, 9172]


@pytest.mark.parametrize("folder", ["_compiled", "_design", "inference", *FAMILIES])
def test_no_folder_imports_another_family(folder):
    text = "".join(
        path.read_text("utf-8")
        for path in (SOURCE / folder).rglob("*")
        if path.suffix in (".py", ".pyx", ".pxd")
    )
    imported = set(re.findall(r"^\s*(?:from|c?import) wilks\.(\w+)", text, re.MULTILINE))
    assert not imported & set(FAMILIES) - {folder}


def test_importing_wilks_is_light_and_quiet():
    code = (
        "import sys, threading, wilks;"
        "assert not {'numba', 'pandas'} & set(sys.modules);"
        "wilks.mixture.fit;"
        "assert threading.active_count() == 1"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
