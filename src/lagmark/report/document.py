"""A document that is written once and shown in a terminal, a notebook or a report."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape

import pandas as pd

from lagmark.errors import encodable, printable
from lagmark.io.writing import with_index_as_columns
from lagmark.report.numbers import cell

WIDTH = 110


@dataclass(frozen=True)
class Table:
    """Cells as text. The columns in `words` are set to the left, and the others, being numbers, to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: Sequence[int] = (0,)

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Table":
        """A frame with its numbers rounded for reading. A named index becomes the first column."""
        frame = with_index_as_columns(frame)
        header = [str(name) for name in frame.columns]
        rows = [list(map(cell, row, header)) for row in frame.itertuples(index=False)]
        return cls(header, rows, [place for place, dtype in enumerate(frame.dtypes) if dtype.kind not in "iuf"])

    def head(self, count: int) -> "Table":
        return Table(self.header, self.rows[:count], self.words)

    def text(self) -> list[str]:
        rows = [[printable(entry) for entry in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        layout = "  ".join(f"{{:{'<' if place in self.words else '>'}{width}}}" for place, width in enumerate(widths))
        return [layout.format(*row).rstrip() for row in rows]

    def html(self) -> str:
        def line(tag: str, row: Sequence[str]) -> str:
            sides = ("left" if place in self.words else "right" for place in range(len(row)))
            cells = (
                f'<{tag} style="text-align:{side}">{escape(entry)}</{tag}>'
                for side, entry in zip(sides, row, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        body = "".join(line("td", row) for row in self.rows)
        return f'<div class="wide"><table><thead>{line("th", self.header)}</thead><tbody>{body}</tbody></table></div>'


@dataclass(frozen=True)
class Section:
    """A title over a table, paragraphs, labelled facts and a list, in that order. Any part may be missing."""

    title: str = ""
    table: Table | None = None
    paragraphs: Sequence[str] = ()
    facts: Mapping[str, str] = field(default_factory=dict)
    bullets: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool((self.table and self.table.rows) or self.paragraphs or self.facts or self.bullets)

    def text(self) -> str:
        indent = "  " if self.title else ""
        margin = max(map(len, self.facts), default=0) + 2
        lines = [printable(self.title)] if self.title else []
        lines += [indent + line for line in self.table.text()] if self.table else []
        lines += [_wrapped(indent, paragraph) for paragraph in self.paragraphs]
        lines += [_wrapped(indent + name.ljust(margin), fact) for name, fact in self.facts.items()]
        lines += [_wrapped(f"{indent}- ", bullet) for bullet in self.bullets]
        return "\n".join(lines)

    def html(self) -> str:
        facts = "".join(f"<dt>{escape(name)}</dt><dd>{escape(fact)}</dd>" for name, fact in self.facts.items())
        bullets = "".join(f"<li>{escape(bullet)}</li>" for bullet in self.bullets)
        parts = [
            f"<h3>{escape(self.title)}</h3>" if self.title else "",
            self.table.html() if self.table else "",
            *(f"<p>{escape(paragraph)}</p>" for paragraph in self.paragraphs),
            f"<dl>{facts}</dl>" if facts else "",
            f"<ul>{bullets}</ul>" if bullets else "",
        ]
        return "".join(parts)


class Summary(str):
    """Text that shows itself without quotes at a prompt, and as HTML in a notebook."""

    sections: tuple[Section, ...]

    def __new__(cls, sections: Iterable[Section]) -> "Summary":
        kept = tuple(filter(None, sections))
        summary = super().__new__(cls, "\n\n".join(section.text() for section in kept))
        summary.sections = kept
        return summary

    def __getnewargs__(self) -> tuple[tuple[Section, ...]]:  # type: ignore[override]
        return (self.sections,)

    def __str__(self) -> str:
        return encodable(self)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        # These classes stop a notebook's MathJax from reading dollar signs in names as mathematics.
        body = "".join(section.html() for section in self.sections)
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


class ShowsSummary:
    """A result that shows its summary at a prompt and in a notebook."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _wrapped(lead: str, text: str) -> str:
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=printable(lead),
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )
