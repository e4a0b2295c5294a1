"""A fitted joint model without its data: enough to apply it to new subjects, and to store it."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from lagmark.arrays import Floats
from lagmark.cohort import Cohort, duration
from lagmark.formula.evaluate import Learnt
from lagmark.formula.hazard import Vocabulary, hazard_formula
from lagmark.models.joint.likelihood.layout import Layout
from lagmark.models.joint.likelihood.measurements import Marker
from lagmark.models.joint.search.problem import Solution
from lagmark.models.joint.specification.design import Design
from lagmark.models.joint.specification.options import JointOptions
from lagmark.models.joint.specification.study import Study


@dataclass(frozen=True, eq=False)
class JointModel:
    """`theta` and `vcov` are in the kernel's terms, which the learnt constants and `standards` define."""

    formula: str
    options: JointOptions
    time_unit: str | None
    last_time: float
    study_constants: Learnt
    design_constants: Learnt
    standards: list[list[float]]  # each marker's centre and scale
    layout: Layout
    theta: Floats
    vcov: Floats
    level: int

    @classmethod
    def of(cls, design: Design, solution: Solution) -> "JointModel":
        study, side = design.study, solution.side
        return cls(
            design.formula.text,
            study.options,
            study.cohort.time_unit,
            study.end,
            study.learnt,
            design.learnt,
            [[marker.centre, marker.scale] for marker in side.markers],
            side.layout,
            solution.theta,
            solution.vcov,
            solution.level,
        )

    @property
    def causes(self) -> list[str]:
        return list(self.study_constants["causes"])

    @property
    def origin(self) -> float:
        return float(self.study_constants["origin"])

    def apply(self, cohort: Cohort, end: float) -> tuple[Design, list[Marker]]:
        """The model on new subjects, for times up to `end`."""
        vocabulary = replace(Vocabulary.of(cohort), duration=lambda value: duration(value, self.time_unit))
        formula = hazard_formula(self.formula, vocabulary)
        study = Study(formula, cohort, self.options, self.study_constants, max(end, self.last_time))
        markers = [
            Marker.using(trajectory, values, *standard)
            for trajectory, values, standard in zip(study.trajectories, study.responses, self.standards, strict=True)
        ]
        return Design(study, formula, self.design_constants), markers

    def state(self) -> dict[str, Any]:
        """Plain lists, numbers and text."""
        return asdict(self) | {"theta": self.theta.tolist(), "vcov": self.vcov.tolist()}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "JointModel":
        options: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in state["options"].items()
        }
        layout = Layout(**{name: tuple(map(tuple, pairs)) for name, pairs in state["layout"].items()})
        parts: dict[str, Any] = {name: np.array(state[name], dtype=float) for name in ("theta", "vcov")}
        parts |= {"options": JointOptions(**options), "layout": layout}
        return cls(**state | parts)
