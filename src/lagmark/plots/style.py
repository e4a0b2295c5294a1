"""The look that all figures share."""

from typing import Any

from matplotlib.figure import Figure

INK, BLUE, ORANGE, GREY = "#222222", "#0072B2", "#D55E00", "#999999"
PALETTE = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9")


class NotebookFigure(Figure):
    """A figure that needs neither pyplot nor a screen, and still shows itself in a notebook."""

    def _repr_png_(self) -> bytes:
        from io import BytesIO

        image = BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


def panels(count: int = 1, columns: int = 3, size: tuple[float, float] = (5.2, 3.6)) -> tuple[Figure, list[Any]]:
    """A figure with `count` axes, each of the given size in inches."""
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = NotebookFigure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plain(text: object) -> str:
    """Users' text as a label: Matplotlib would read a pair of dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def time_label(time_unit: str | None) -> str:
    return f"Time ({time_unit})" if time_unit else "Time"
