"""Short tables for a terminal and for Jupyter."""

import html
import itertools
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

MAX_ROWS = 12
MAX_CELL = 60


def text(value: Any) -> str:
    """Show a cell on one line of bounded width."""
    if isinstance(value, float):
        return f"{value + 0.0:.6g}"
    line = "".join(letter if letter.isprintable() else " " for letter in str(value))
    return line if len(line) <= MAX_CELL else line[: MAX_CELL - 3] + "..."


def listing(items: Sequence[Any], most: int = 6) -> str:
    """Join the first few items, and count the rest."""
    shown = ", ".join(text(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown}, ... ({len(items):,} in all)"


@dataclass(frozen=True)
class Summary:
    """A title, named facts, a table and notes. Only the first rows are ever drawn."""

    title: str
    facts: Sequence[tuple[str, Any]] = ()
    header: Sequence[Any] = ()
    rows: Iterable[Sequence[Any]] = ()
    notes: Sequence[str] = ()

    def _tables(self) -> tuple[list[list[str]], list[list[str]]]:
        facts = [[name, v if isinstance(v, str) else text(v)] for name, v in self.facts]
        rows = [list(map(text, row)) for row in itertools.islice(self.rows, MAX_ROWS + 1)]
        if len(rows) > MAX_ROWS:
            rows[-1] = ["..."] + [""] * (len(self.header) - 1)
        return facts, [list(map(text, self.header)), *rows] if rows else []

    def as_text(self) -> str:
        """Lay the summary out in aligned columns."""
        lines = [self.title]
        for table in self._tables():
            widths = [max(map(len, column)) for column in zip(*table, strict=True)]
            lines += ["  " + "  ".join(map(str.ljust, row, widths)) for row in table]
        for note in self.notes:
            lines += textwrap.wrap(note, 96, initial_indent="  ", subsequent_indent="  ")
        return "\n".join(line.rstrip() for line in lines)

    def as_html(self) -> str:
        """Lay the summary out as HTML. Labels are escaped, and hidden from MathJax."""

        def row(cells: list[str], tag: str = "td") -> str:
            opening = f'<{tag} style="text-align:left;padding:0.1em 0.6em">'
            return f"<tr>{''.join(f'{opening}{html.escape(c)}</{tag}>' for c in cells)}</tr>"

        facts, table = self._tables()
        bodies = [
            list(map(row, facts)),
            [*(row(cells, "th") for cells in table[:1]), *map(row, table[1:])],
        ]
        parts = [
            f"<strong>{html.escape(self.title)}</strong>",
            *(f'<table style="margin:0.3em 0">{"".join(body)}</table>' for body in bodies if body),
            *(f'<p style="margin:0.3em 0.6em">{html.escape(note)}</p>' for note in self.notes),
        ]
        style = "border-left:2px solid #999;padding-left:0.6em"
        return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(parts)}</div>'


class Printable:
    """An object that prints as its ``_summary``."""

    def _summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._summary().as_text()

    def _repr_html_(self) -> str:
        return self._summary().as_html()
