"""Pieces of messages and printed summaries."""

import textwrap
from collections.abc import Iterable, Sequence

_WIDTH = 96


def listed(items: Iterable[object], most: int = 6) -> str:
    """'a', 'b' and 'c', shortened when there are many."""
    words = [repr(str(item)) if isinstance(item, str) else str(item) for item in items]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: float, noun: str) -> str:
    """'1 row' or '1,200 rows'."""
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Right-aligned columns."""
    cells = [
        [f"{cell:.5g}" if isinstance(cell, float) else str(cell) for cell in row]
        for row in [header, *rows]
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in cells)


def summary(title: str, blocks: Iterable[str], notes: Iterable[str] = ()) -> str:
    """A title, indented blocks, and wrapped notes."""
    lines = [title, *(textwrap.indent(block, "  ") for block in blocks)]
    lines += [
        textwrap.fill(note, _WIDTH, initial_indent="  - ", subsequent_indent="    ")
        for note in notes
    ]
    return "\n".join(lines)
