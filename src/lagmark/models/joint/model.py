"""A fitted joint model without its data: enough to apply it to new subjects, and to store it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lagmark.arrays import Floats
from lagmark.cohort import Cohort, duration
from lagmark.disclosure import round_end
from lagmark.formula.evaluate import Learnt
from lagmark.formula.hazard import HazardFormula, Vocabulary, hazard_formula
from lagmark.models.joint.likelihood.layout import Layout
from lagmark.models.joint.likelihood.measurements import Marker
from lagmark.models.joint.search.solution import Solution
from lagmark.models.joint.specification.design import Design
from lagmark.models.joint.specification.options import JointOptions
from lagmark.models.joint.specification.study import Study

# The keys of the stored state that are the study's constants, the design's, and a marker's.
_STUDY = ("start", "entry", "origin", "typical_time", "causes", "constants")
_DESIGN = ("baselines", "waits", "centres", "scales")
_MARKER = ("response_constants", "constants", "aliased", "fixed_transform", "random_transform")


@dataclass(frozen=True, eq=False)
class JointModel:
    """`options` state every marker's model, so that nothing is left to a default.

    `theta` and `vcov` are in the kernel's terms, which the learnt constants and `standards` define.
    """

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
        markers = tuple(trajectory.formula.text for trajectory in study.trajectories)
        return cls(
            design.formula.text,
            JointOptions(markers, study.options.baseline_hazard, covariance=study.options.covariance),
            study.cohort.time_unit,
            round_end(study.cohort.exit),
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
    def start(self) -> float:
        """The earliest time that the model describes."""
        return float(self.study_constants["start"])

    def formula_for(self, cohort: Cohort) -> HazardFormula:
        vocabulary = replace(Vocabulary.of(cohort), duration=lambda value: duration(value, self.time_unit))
        return hazard_formula(self.formula, vocabulary)

    def apply(self, cohort: Cohort, end: float) -> tuple[Design, list[Marker]]:
        """The model on new subjects, for times up to `end`."""
        formula = self.formula_for(cohort)
        study = Study(formula, cohort, self.options, self.study_constants, max(end, self.last_time))
        markers = [
            Marker.using(trajectory, values, *standard)
            for trajectory, values, standard in zip(study.trajectories, study.responses, self.standards, strict=True)
        ]
        return Design(study, formula, self.design_constants), markers

    def state(self) -> dict[str, Any]:
        """Plain lists, numbers and text, as `lagmark.storage.schema` lays them down."""
        parts = zip(self.options.markers, self.standards, self.study_constants["markers"], strict=True)
        return {
            "formula": self.formula,
            "markers": [
                {"formula": formula, "centre": centre, "scale": scale, **{key: learnt[key] for key in _MARKER}}
                for formula, (centre, scale), learnt in parts
            ],
            "baseline_hazard": self.options.baseline_hazard,
            "covariance": self.options.covariance,
            "time_unit": self.time_unit,
            "last_time": self.last_time,
            **{key: self.study_constants[key] for key in _STUDY},
            **{key: self.design_constants[key] for key in _DESIGN},
            "layout": {"sizes": self.layout.sizes, "entries": self.layout.entries},
            "theta": self.theta.tolist(),
            "vcov": self.vcov.tolist(),
            "level": self.level,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "JointModel":
        markers = state["markers"]
        formulas = tuple(marker["formula"] for marker in markers)
        return cls(
            state["formula"],
            JointOptions(formulas, state["baseline_hazard"], covariance=state["covariance"]),
            state["time_unit"],
            state["last_time"],
            {key: state[key] for key in _STUDY}
            | {"markers": [{key: each[key] for key in _MARKER} for each in markers]},
            {key: state[key] for key in _DESIGN},
            [[marker["centre"], marker["scale"]] for marker in markers],
            Layout(**{name: tuple(map(tuple, pairs)) for name, pairs in state["layout"].items()}),
            np.array(state["theta"], dtype=float),
            np.array(state["vcov"], dtype=float),
            state["level"],
        )
