"""The fewest functions of time that span a hazard's terms. Their number sets the cost of the integral."""

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.models.joint.specification.design import Design
from lagmark.models.joint.specification.effects import TimeKey
from lagmark.models.joint.specification.factors import TimedValues
from lagmark.numerics.quadrature import panel_nodes

_SPANNED = 1e-7  # Above the error of a numerical slope, and far below anything that data could tell apart.
_PROBES = 6
_PROBED_SUBJECTS = 2_000
_GOLDEN = (5**0.5 - 1) / 2


class TimeBasis:
    """`kept` are the basis functions, of which the first `n_random` carry random effects.

    `expansion` gives each function of time in the model as (place in `kept`, coefficient) pairs.
    """

    def __init__(self, design: Design) -> None:
        self.design = design
        random, others = _candidates(design)
        keys = list(dict.fromkeys([*random, *others]))
        time, subject = _probes(design, len(keys))
        values = self._evaluate(keys, time, subject)
        self.kept: list[TimeKey] = []
        self.expansion: dict[TimeKey, list[tuple[int, float]]] = {}
        self._shared: list[int] = []
        self._orthonormal, self._to_kept = np.zeros((0, len(time))), np.zeros((0, 0))
        self.n_random = 0
        for key, probed in zip(keys, values, strict=True):
            self._add(key, probed)
            self.n_random = len(self.kept) if key in random else self.n_random

    def __call__(self, time: Floats, subject: Ints) -> Floats:
        """(kept, times)."""
        return self._evaluate(self.kept, time, subject)

    def _evaluate(self, keys: list[TimeKey], time: Floats, subject: Ints) -> Floats:
        links = dict.fromkeys(key.link for key in keys if key.link)
        readings = {link: self.design.readers[link](time, subject) for link in links}
        timed = TimedValues(time, subject)
        values = np.empty((len(keys), len(time)))
        for row, key in zip(values, keys, strict=True):
            np.multiply(readings[key.link][key.component, key.shape] if key.link else 1.0, timed(key.timed), out=row)
        return values

    def _is_personal(self, key: TimeKey) -> bool:
        shape = self.design.readers[key.link].trajectory.shapes[key.shape] if key.link else ()
        return any(not factor.is_clock for factor, _ in (*shape, *key.timed))

    def _add(self, key: TimeKey, probed: Floats) -> None:
        if not self._is_personal(key):
            along = self._orthonormal @ probed
            rest = probed - along @ self._orthonormal
            correction = self._orthonormal @ rest
            along, rest = along + correction, rest - correction @ self._orthonormal
            length, whole = np.sqrt(rest @ rest), np.sqrt(probed @ probed)
            if length <= _SPANNED * whole:
                weights = (along * (np.abs(along) > _SPANNED * whole)) @ self._to_kept
                matter = np.abs(weights) > _SPANNED * whole * self._to_kept.diagonal() * 1e-3
                self.expansion[key] = [(self._shared[j], float(weights[j])) for j in np.flatnonzero(matter)]
                return
            self._orthonormal = np.vstack([self._orthonormal, rest / length])
            to_kept = np.zeros((len(along) + 1, len(along) + 1))
            to_kept[:-1, :-1], to_kept[-1] = self._to_kept, np.append(-along @ self._to_kept, 1.0) / length
            self._to_kept = to_kept
            self._shared.append(len(self.kept))
        self.expansion[key] = [(len(self.kept), 1.0)]
        self.kept.append(key)


def _probes(design: Design, n_functions: int) -> tuple[Floats, Ints]:
    """(time, subject) in every smooth piece of a few subjects' follow-up and, if entry varies, once each for many."""
    study, entry = design.study, design.study.cohort.entry
    length, history = study.end - study.start, entry - study.origins
    times: list[Floats] = []
    chosen, subjects = {0}, []
    if study.own_entries or study.own_origins:
        chosen = {int(pick(each)) for pick in (np.argmin, np.argmax) for each in (entry, history)}
        many = np.argsort(study.origins)[:: -(-len(entry) // _PROBED_SUBJECTS)]
        times, subjects = [entry[many] + length * (_GOLDEN * np.arange(1, len(many) + 1) % 1) ** 2], [many]
    for each in sorted(chosen):
        own = design.own_kinks[1][design.own_kinks[0] == each] if design.personal else []
        first, last = entry[each], entry[each] + length
        edges = np.unique(np.clip([first, *design.kinks(), *own, last], first, last))
        edges = edges[np.diff(edges, prepend=-np.inf) > study.cohort.tolerance]
        times.append(panel_nodes(edges[:-1], edges[1:], _PROBES + n_functions // 4)[0].ravel())
        subjects.append(np.full(len(times[-1]), each))
    return np.concatenate(times), np.concatenate(subjects)


def _candidates(design: Design) -> tuple[dict[TimeKey, None], list[TimeKey]]:
    random: dict[TimeKey, None] = {}
    others = [column.time_key() for column in design.linear]
    for column in design.associations:
        assert column.link is not None
        trajectory = design.readers[column.link].trajectory
        random |= {column.time_key(trajectory.shapes.index(z.part("timed"))): None for z in trajectory.random}
        others += [column.time_key(shape) for shape in range(len(trajectory.shapes))]
    return random, others
