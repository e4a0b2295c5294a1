"""The hazard formula as columns of the log hazard."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lagmark.arrays import Floats
from lagmark.errors import LagmarkError
from lagmark.formula.hazard import HazardFormula, Term, term_name
from lagmark.formula.links import Link
from lagmark.formula.syntax import label, render
from lagmark.models.joint.specification.factors import FactorMaker, Pick, Product, TimedValues, products


class TimeKey(NamedTuple):
    """A function of time: one component of a link's reading of one trajectory shape, times timed factors."""

    link: Link | None
    component: int
    shape: int
    timed: tuple[Pick, ...]


@dataclass(frozen=True)
class HazardColumn:
    """One coefficient's column: `others` times, if there is a link, that component of it.

    For an association the link reads the latent trajectory. In its `constant` twin it reads a marker fixed at 1.
    """

    name: str
    term: str
    others: Product
    link: Link | None = None
    component: int = 0
    constant: bool = False
    offset: bool = False

    def time_key(self, shape: int = 0) -> TimeKey:
        return TimeKey(self.link, self.component, shape, self.others.part("timed"))

    @property
    def brings_nuisance(self) -> bool:
        """Whether its value for a marker constant at 1 changes with time, through the link or a shared factor."""
        if self.link is None:
            return False
        shared = all(pick.factor.is_clock for pick in self.others.picks)
        return self.link.brings_nuisance or (shared and bool(self.others.picks))

    @property
    def smooth(self) -> bool:
        """Whether its value for a marker constant at 1 has no step, and no corner that its link puts there."""
        link, columns = self.link, (factor.columns.values[column] for factor, column in self.others.part("timed"))
        cornered = (
            link is not None and link.brings_nuisance and link.kind != "weighted" and bool(link.lag or link.window)
        )
        return not cornered and not any(np.isin(values, (0, 1)).all() for values in columns)

    def time_profile(self, time: Floats) -> tuple[str, Floats | None]:
        """Its name without the functions of time that all subjects share, and their product if there are any."""
        clocks = [pick for pick in self.others.part("timed") if pick.factor.own_kinks is None]
        names = [pick.factor.columns.names[pick.column] for pick in self.others.picks if pick not in clocks]
        name = ":".join(sorted([*names, *([self.link.names[self.component]] if self.link else [])]))
        return name, np.asarray(TimedValues(time, np.zeros(len(time), dtype=np.int64))(clocks)) if clocks else None

    @property
    def centred(self) -> bool:
        """Whether it is constant in time, so that the baseline can take up its mean."""
        return self.link is None and not self.others.part("timed")


def latent_links(formula: HazardFormula) -> list[Link]:
    """The links that read a trajectory, after refusing those that a joint model cannot have."""
    for link in formula.links:
        if link.bare:
            name = render(link.marker)
            raise LagmarkError(
                f"'{label(link.marker)}' is measured repeatedly, so say how the hazard reads it: value({name}) for "
                f"its latent trajectory, or observed({name}) for its last result, as with a drug or a stage."
            )
        if link.expires is not None:
            raise LagmarkError("expires= is for Cox models: a latent trajectory does not go stale.")
    links = [link for link in formula.links if link.kind != "observed"]
    if not links:
        raise LagmarkError("A joint model needs a link to a marker, such as value(log(bili), lag=1).")
    return links


def hazard_columns(formula: HazardFormula, make: FactorMaker) -> list[HazardColumn]:
    """In the order written."""
    return [column for term in formula.terms for column in _term_columns(formula, term, make)]


def constant_twin(association: HazardColumn) -> HazardColumn | None:
    """The association's column for a marker constant at 1, unless that is 0."""
    link = association.link
    if link is None or link.reads_change:
        return None
    name = association.name.replace(link.names[association.component], link.nuisance_names[association.component])
    return replace(association, name=name, constant=True)


def _term_columns(formula: HazardFormula, term: Term, make: FactorMaker) -> list[HazardColumn]:
    links = [factor for factor in term if isinstance(factor, Link) and factor.kind != "observed"]
    if len(links) > 1:
        raise LagmarkError(
            f"'{term_name(term)}' multiplies two latent trajectories, which a joint model cannot hold. "
            "Add them as separate terms, or read one of them with observed()."
        )
    others = products([make(factor, formula.keeps_every_level(factor, term)) for factor in term if factor not in links])
    if not links:
        return [HazardColumn(product.name, term_name(term), product) for product in others]
    columns = []
    for product in others:
        for component, link_name in enumerate(links[0].names):
            names = [factor.columns.names[column] for factor, column in product.picks]
            names.insert(term.index(links[0]), link_name)
            columns.append(HazardColumn(":".join(names), term_name(term), product, links[0], component))
    return columns
