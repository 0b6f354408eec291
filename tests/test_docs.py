"""Every Python example in the manual runs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {
    path.name: blocks
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", PAGES)
def test_examples_run_and_print(page, capsys):
    exec("\n".join(PAGES[page]), {})
    assert capsys.readouterr().out
