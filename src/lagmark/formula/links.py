"""The ways in which a hazard term can read a marker."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lagmark.arrays import Floats
from lagmark.errors import LagmarkError, require_choice
from lagmark.formula.parser import bind, literal, whole_number
from lagmark.formula.syntax import Call, Column, Literal, Node, label, render
from lagmark.numerics.splines import bspline_basis

LINK_PARAMETERS = {
    "value": ("m", "lag", "early", "expires"),
    "slope": ("m", "lag", "early"),
    "area": ("m", "window", "lag"),
    "average": ("m", "window", "lag"),
    "weighted": ("m", "window", "df", "early"),
    "observed": ("m", "lag"),
    "baseline": ("m",),
    "change": ("m", "lag"),
}
EARLY_RULES = ("carry", "zero")

Duration = Callable[[float | str], float]


@dataclass(frozen=True)
class Link:
    """One reading of one marker. `written` is the factor as it stands in the formula; durations are numbers."""

    kind: str
    marker: Node
    written: Node
    lag: float = 0.0
    early: str = "carry"
    window: float | None = None
    df: int = 1
    expires: float | None = None

    @property
    def bare(self) -> bool:
        """Whether the marker was written with no link around it."""
        return self.written == self.marker

    @property
    def takes_lag(self) -> bool:
        return "lag" in LINK_PARAMETERS[self.kind]

    @property
    def states_lag(self) -> bool:
        return not self.bare and "lag" in _bound(self.written)

    @property
    def reads_change(self) -> bool:
        """Whether it reads only how the marker changes, and not its level."""
        return self.kind in ("slope", "change")

    @property
    def brings_nuisance(self) -> bool:
        """Whether the link's value for a marker constant at 1 changes over time."""
        return self.kind == "area" or (self.early == "zero" and self.kind != "slope" and self.reach > 0)

    @property
    def reach(self) -> float:
        """How far back the lag, or the window of a weighted link, looks."""
        return self.window if self.kind == "weighted" and self.window else self.lag

    @property
    def name(self) -> str:
        return label(self.written)

    @property
    def names(self) -> tuple[str, ...]:
        name = self.name
        return tuple(f"{name}[{index + 1}]" for index in range(self.df)) if self.kind == "weighted" else (name,)

    @property
    def nuisance_names(self) -> tuple[str, ...]:
        return tuple(f"{name} for a marker of 1" for name in self.names)

    def unit(self, time_unit: str | None) -> str:
        """What a step of 1 in this link means."""
        marker, period = label(self.marker), (time_unit or "time unit").removesuffix("s")
        return {
            "slope": f"per 1 of {marker} a {period}",
            "area": f"per 1 of {marker} held for one {period}",
            "weighted": "per 1 of this basis function",
            "change": f"per 1 of change in {marker}",
        }.get(self.kind, f"per 1 of {marker}")

    @property
    def weight_knots(self) -> Floats:
        return np.linspace(0.0, self.reach, max(self.df - 2, 2))

    def weight_basis(self, delay: Floats) -> Floats:
        """The B-splines (df, *delay.shape) whose combination is the weight curve w(u) on [0, window]."""
        return bspline_basis(delay, self.weight_knots, min(self.df - 1, 3))

    def rewritten(self, **options: float | str) -> Call:
        """The link's call with some options replaced."""
        bound = {} if self.bare else _bound(self.written)
        merged = bound | {name: Literal(value) for name, value in options.items()}
        kept = tuple((name, merged[name]) for name in LINK_PARAMETERS[self.kind][1:] if name in merged)
        return Call(self.kind, (self.marker,), kept)


def read_link(call: Call, duration: Duration) -> Link:
    bound = _bound(call)

    def length(name: str) -> float | None:
        if name not in bound:
            return None
        value = literal(bound[name], f"{name}= in {render(call)}")
        number = duration(value) if isinstance(value, str) else value
        if not np.isfinite(number) or number < 0 or (number == 0 and name != "lag"):
            least = "cannot be negative: that would read the future" if name == "lag" else "must be positive"
            raise LagmarkError(f"In {render(call)}, the {name} {least}.")
        return number

    rule = bound.get("early", Literal("carry"))
    early = rule.name if isinstance(rule, Column) else literal(rule, "early=")
    require_choice("early", early, EARLY_RULES)
    weighted = call.function == "weighted"
    if weighted and "window" not in bound:
        raise LagmarkError(f"{render(call)} needs window=: how far back the weight curve reaches.")
    df = whole_number(bound.get("df", Literal(4.0)), "The df of weighted()", 1, 12) if weighted else 1
    return Link(
        call.function, bound["m"], call, length("lag") or 0.0, str(early), length("window"), df, length("expires")
    )


def _bound(call: Node) -> dict[str, Node]:
    assert isinstance(call, Call)
    return bind(call, LINK_PARAMETERS[call.function])
