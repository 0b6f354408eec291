import graphlib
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


def imports():
    """For each module, the names that it imports from wilks when it loads."""
    graph = {}
    for path in SOURCE.rglob("*"):
        if path.suffix in (".py", ".pyx", ".pxd"):
            name = ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts)
            text, found = path.read_text("utf-8"), graph.setdefault(name, set())
            for module, names in re.findall(r"(?m)^from (wilks\S*) c?import (\([^)]*|.*)", text):
                found |= {module, *(f"{module}.{n}" for n in re.findall(r"\w+", names))}
    return graph


@pytest.mark.parametrize("folder", ["_compiled", "_design", "inference", *FAMILIES])
def test_no_folder_imports_another_family(folder):
    own = [names for module, names in imports().items() if module.split(".")[1] == folder]
    imported = {name.split(".")[1] for names in own for name in names if "." in name}
    assert not imported & set(FAMILIES) - {folder}


def test_no_modules_import_each_other():
    order = list(graphlib.TopologicalSorter(imports()).static_order())
    assert order.index("wilks.mixture.core._em") < order.index("wilks.mixture._fit")


def test_importing_wilks_is_light_and_quiet():
    code = (
        "import sys, threading, wilks;"
        "assert not {'numba', 'pandas'} & set(sys.modules);"
        "wilks.mixture.fit;"
        "assert threading.active_count() == 1"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
