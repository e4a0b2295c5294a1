"""One HTML page that needs no other file and no network."""

import base64
import hashlib
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from lagmark import __version__
from lagmark.io.writing import atomic_path, target_path
from lagmark.report.document import Section, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROWS_A_PAGE = 25
_TEMPLATES = Path(__file__).parent / "templates"
_DOTS_AN_INCH = 150


@dataclass(frozen=True)
class Picture:
    figure: "Figure"
    caption: str

    @property
    def width(self) -> int:
        """In CSS pixels."""
        return round(96 * self.figure.get_figwidth())

    def data_url(self) -> str:
        """Pixels and not vectors, from which the plotted values could be read back."""
        image = BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables beside the picture show such names.
            self.figure.savefig(image, format="png", dpi=_DOTS_AN_INCH, metadata={"Software": None})
        return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


@dataclass(frozen=True)
class Chapter:
    """`searchable` is a long table that the reader can sort, search and page through.

    `cautions` are what the chapter found that belongs at the top of the page.
    """

    title: str
    sections: Sequence[Section] = ()
    pictures: Sequence[Picture] = ()
    searchable: Table | None = None
    cautions: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(any(self.sections) or self.pictures or self.searchable)


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    finding: Sequence[str]
    notes: Sequence[str]
    chapters: Sequence[Chapter]
    methods: str
    include_ids: bool

    def html(self) -> str:
        from jinja2 import Environment, FileSystemLoader, StrictUndefined

        templates = Environment(
            loader=FileSystemLoader(_TEMPLATES), autoescape=True, undefined=StrictUndefined, trim_blocks=True
        )
        script, style = ((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("table.js", "page.css"))
        return templates.get_template("page.html").render(
            page=self,
            chapters=list(filter(None, self.chapters)),
            cautions=[caution for chapter in self.chapters for caution in chapter.cautions],
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            style=style,
            rows_a_page=ROWS_A_PAGE,
            version=__version__,
        )

    def write(self, path: str | os.PathLike[str]) -> Path:
        """Write the page to `path` or, if that is a folder, to report.html inside it."""
        target = target_path(path)
        target = target / "report.html" if target.is_dir() else target
        html = self.html()
        with atomic_path(target) as scratch:
            scratch.write_text(html, "utf-8", "backslashreplace")  # A note may quote a file name that is not UTF-8.
        return target
