import ast
import contextlib
import functools
import graphlib
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest

import wilks
from wilks import datasets

SOURCE = Path(wilks.__file__).parent
FAMILIES = ["counts", "covariance", "mixture"]
TYPE_CHECKING = ("TYPE_CHECKING", "typing.TYPE_CHECKING")


def test_datasets():
    assert datasets.faithful().shape == (272, 2)
    assert datasets.galaxies()["velocity"].agg(["size", "min"]).tolist() == [82, 9172]


def statements(node):
    """Every import that can run, however deep it is."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node
    for_types = isinstance(node, ast.If) and ast.unparse(node.test) in TYPE_CHECKING
    for child in node.orelse if for_types else ast.iter_child_nodes(node):
        yield from statements(child)


def parsed(path):
    text = path.read_text("utf-8")
    if path.suffix != ".py":  # Of Cython, only the imports are Python.
        lines = re.findall(r"(?m)^ *(from \S+ c?import (?:\([^)]*\)|.*)|c?import \w.*)", text)
        text = "\n".join(lines).replace("cimport ", "import ")
    return ast.parse(text)


@functools.cache
def imports(source=SOURCE):
    """For each module, the modules of the package that it imports at any time."""
    paths = [path for path in source.rglob("*") if path.suffix in (".py", ".pyx", ".pxd")]
    parts = {path: path.relative_to(source.parent).with_suffix("").parts for path in paths}
    names = {path: ".".join(parts[path]).removesuffix(".__init__") for path in paths}
    graph = {name: set() for name in names.values()}
    for path, name in names.items():
        for node in statements(parsed(path)):
            targets = [alias.name for alias in node.names]
            if isinstance(node, ast.ImportFrom):
                written = "." * node.level + (node.module or "")
                base = importlib.util.resolve_name(written, ".".join(parts[path][:-1]))
                targets = [f"{base}.{t}" if f"{base}.{t}" in graph else base for t in targets]
            graph[name] |= set(targets) & graph.keys() - {name}
    return graph


@pytest.mark.parametrize("folder", ["_compiled", "_design", "_structures", "inference", *FAMILIES])
def test_no_folder_imports_another_family(folder):
    own = [names for module, names in imports().items() if module.split(".")[1:2] == [folder]]
    imported = {name.split(".")[1] for names in own for name in names if "." in name}
    assert imported
    assert not imported & set(FAMILIES) - {folder}


def test_no_modules_import_each_other():
    order = list(graphlib.TopologicalSorter(imports()).static_order())
    assert order.index("wilks.mixture.core._em") < order.index("wilks.mixture._api")


@pytest.mark.parametrize(
    ("file", "text", "is_cycle"),
    [
        ("b.py", "def f():\n    from toy.a import x", True),
        ("b.py", "class C:\n    def f(self):\n        import toy.a as a", True),
        ("b.py", "try:\n    from . import a\nfinally:\n    pass", True),
        ("b.py", "from toy import x", True),
        ("b.py", "if TYPE_CHECKING:\n    pass\nelse:\n    from .a import x", True),
        ("b.pyx", "cdef f():\n    from toy.a cimport (\n        x,\n    )", True),
        ("b.py", "if TYPE_CHECKING:\n    from toy.a import x", False),
    ],
)
def test_a_cycle_is_seen_wherever_it_hides(file, text, is_cycle, tmp_path):
    (source := tmp_path / "toy").mkdir()
    files = {"__init__.py": "from toy.a import x", "a.py": "from toy import b", file: text}
    for name, code in files.items():
        (source / name).write_text(code)
    with pytest.raises(graphlib.CycleError) if is_cycle else contextlib.nullcontext():
        graphlib.TopologicalSorter(imports(source)).prepare()


def test_importing_wilks_is_light_and_quiet():
    code = (
        "import sys, threading, wilks;"
        "assert not {'numba', 'pandas'} & set(sys.modules);"
        "wilks.mixture.fit;"
        "assert threading.active_count() == 1"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
