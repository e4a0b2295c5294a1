"""The hazard of a joint model on a study: its columns, baselines and the follow-up that counts."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.steps import NO_VALUE, Steps
from lagmark.disclosure import FEWEST, blurred_range
from lagmark.errors import LagmarkError, UnfitError
from lagmark.formula.evaluate import Learnt
from lagmark.formula.hazard import HazardFormula, Vocabulary, reads_assays
from lagmark.formula.links import Link
from lagmark.formula.syntax import label
from lagmark.models.joint.specification.baseline import Baseline, check_knots, learn_baseline
from lagmark.models.joint.specification.effects import HazardColumn, constant_twin, hazard_columns, latent_links
from lagmark.models.joint.specification.factors import Factor, TimedValues, products, steady_values
from lagmark.models.joint.specification.readings import Reader
from lagmark.models.joint.specification.study import Study

MAX_COEFFICIENTS = 500
_PROBED_EVENTS = 256
_RISK_SETS, _MOST_AT_RISK = 16, 256  # They give a link's standard deviation to about 1%.


class RiskSets(NamedTuple):
    """Members of some risk sets, with each link's readings (df, shapes, members) at that set's time."""

    sizes: Ints  # of the whole sets
    group: Ints
    subject: Ints
    readings: dict[Link, Floats]


class Design:
    """The hazard's parameters are, for each cause in turn, the `associations`; then likewise the `linear` columns
    (covariates, offsets, and the associations' constant twins); then the baselines by stratum and cause.

    A cause's hazard is 0 for the time in `waits` after each subject's origin.
    Inside, a column is (natural − `centres`) / `scales`. `only_within` leaves out follow-up where one has no value.
    """

    def __init__(
        self, study: Study, formula: HazardFormula, learnt: Learnt | None = None, only_within: Sequence[Steps] = ()
    ) -> None:
        self.study, self.formula, self.learnt = study, formula, dict(learnt or {})
        self.readers = {
            link: Reader(
                link,
                study.trajectories[study.marker_index(link.marker)],
                study.origins,
                study.end,
                study.cohort.tolerance,
            )
            for link in latent_links(formula)
        }
        self.written = hazard_columns(formula, study.make_factor)
        if (count := len(self.written) * len(study.causes)) > MAX_COEFFICIENTS:
            raise LagmarkError(
                f"The hazard has {count:,} coefficients; a joint model takes at most {MAX_COEFFICIENTS}. "
                "Merge categories, or use a Cox model."
            )
        self.associations = [column for column in self.written if column.link]
        self.covariates = [column for column in self.written if not column.link]
        self.offsets = self._offsets()
        self.twins = {index: twin for index, column in enumerate(self.associations) if (twin := constant_twin(column))}
        self.linear = [*self.covariates, *self.offsets, *self.twins.values()]
        self._windows = [factor.known for factor in self.timed_factors if factor.known is not None]
        self._windows += only_within
        if "baselines" not in self.learnt:
            formula.check_lags(float((study.cohort.exit - study.origins).max()))
            self.learnt["waits"] = self._learn_waits()
            self.learnt["baselines"] = [[each.stored() for each in row] for row in self._learn_baselines()]
        self.waits: list[float] = self.learnt["waits"]
        self.baselines = [[Baseline(**each) for each in row] for row in self.learnt["baselines"]]
        if "scales" not in self.learnt:
            self.learnt["centres"], self.learnt["scales"] = self._learn_scaling()
        self.centres, self.scales = np.array(self.learnt["centres"]), np.array(self.learnt["scales"])
        self.n_causes = len(study.causes)
        self.n_shared = self.n_causes * len(self.columns)
        sizes = [baseline.size for row in self.baselines for baseline in row]
        self._baseline_start = self.n_shared + np.concatenate(([0], np.cumsum(sizes)))
        self.size = int(self._baseline_start[-1])

    @property
    def columns(self) -> list[HazardColumn]:
        """The order of `centres` and `scales`."""
        return [*self.associations, *self.linear]

    def slot(self, cause: int, column: int) -> int:
        """The place among the hazard's parameters of a cause's coefficient for one of `columns`."""
        count = len(self.associations)
        if column < count:
            return cause * count + column
        return self.n_causes * count + cause * len(self.linear) + column - count

    def column_of(self, slot: int) -> int:
        """The inverse of `slot`."""
        count = len(self.associations)
        return (
            slot % count if slot < self.n_causes * count else count + (slot - self.n_causes * count) % len(self.linear)
        )

    def marker_of(self, association: int) -> int:
        link = self.associations[association].link
        assert link is not None
        return self.study.marker_index(link.marker)

    def twin_column(self, association: int) -> int:
        return len(self.columns) - len(self.twins) + list(self.twins).index(association)

    def baseline_slots(self, stratum: int, cause: int | None = None) -> Ints:
        """Of one cause, or of all in turn."""
        first = stratum * self.n_causes + (cause or 0)
        return np.arange(
            self._baseline_start[first], self._baseline_start[first + (self.n_causes if cause is None else 1)]
        )

    @cached_property
    def timed_factors(self) -> list[Factor]:
        in_hazard = [factor for column in self.columns for factor, _ in column.others.part("timed")]
        return list(dict.fromkeys([*in_hazard, *(f for t in self.study.trajectories for f in t.timed_factors)]))

    @property
    def personal(self) -> bool:
        """Whether some function of time differs between subjects, so that they cannot share time nodes."""
        if self._windows or self.study.own_entries or self.study.own_origins:
            return True
        return any(factor.own_kinks is not None for factor in self.timed_factors)

    def is_personal(self, twin: HazardColumn) -> bool:
        """Whether a constant twin's course in time differs between subjects."""
        from_origin = self.study.own_origins and twin.link is not None and twin.link.brings_nuisance
        return from_origin or any(factor.own_kinks is not None for factor, _ in twin.others.part("timed"))

    def kinks(self, gentle: bool = True) -> Floats:
        """The times at which everyone's hazard may bend or jump, apart from the baseline's knots."""
        in_hazard = [factor.kinks for column in self.columns for factor, _ in column.others.part("timed")]
        return np.concatenate([*(reader.kinks(gentle) for reader in self.readers.values()), *in_hazard])

    @cached_property
    def own_kinks(self) -> tuple[Ints, Floats]:
        """(subject, time), in order of subject, at which one subject's hazard may bend or jump."""
        kinks = [(np.zeros(0, dtype=np.int64), np.zeros(0)), *((each.subject, each.start) for each in self._windows)]
        kinks += [f.own_kinks for c in self.columns for f, _ in c.others.part("timed") if f.own_kinks is not None]
        kinks += [each for reader in self.readers.values() for each in reader.own_kinks()]
        subject, time = (np.concatenate(each) for each in zip(*kinks, strict=True))
        order = np.argsort(subject, kind="stable")
        return subject[order], time[order]

    def live(self, stratum: int, cause: int, time: Floats, subject: Ints) -> Flags:
        """Where a cause's hazard is not 0."""
        live, wait = self.baselines[stratum][cause].live(time), self.waits[cause]
        return live & (time >= self.study.origins[subject] + wait - self.study.cohort.tolerance) if wait else live

    def at_risk(self, time: Floats, subject: Ints) -> Flags:
        """Whether every observed term has a value."""
        known = np.ones(len(time), dtype=bool)
        for window in self._windows:
            known &= window.visit_at(subject, time) != NO_VALUE
        return known

    @property
    def opens(self) -> Floats:
        """When each subject's follow-up starts to count."""
        return np.max([self.study.cohort.entry, *(window.opens for window in self._windows)], axis=0)

    @cached_property
    def cause(self) -> Ints:
        """Each subject's cause, or 0 if the event falls in follow-up that does not count."""
        cohort = self.study.cohort
        return cohort.cause * self.at_risk(cohort.exit, np.arange(cohort.n_subjects))

    @property
    def happened(self) -> Flags:
        """`cause` as indicators (subjects, causes)."""
        return self.cause[:, None] == np.arange(1, self.n_causes + 1)

    @cached_property
    def probe(self) -> tuple[Floats, Ints]:
        """(time, subject) of the events, thinned evenly in time."""
        events = np.flatnonzero(self.cause)
        events = events[np.argsort(self.study.cohort.exit[events], kind="stable")]
        events = events[:: -(-len(events) // _PROBED_EVENTS)]
        return self.study.cohort.exit[events], events

    @cached_property
    def risk_sets(self) -> RiskSets:
        """Those at risk at some of the event times, thinned evenly in a large cohort."""
        cohort, events = self.study.cohort, np.sort(self.study.cohort.exit[self.cause > 0])
        times = events[np.unique(((np.arange(_RISK_SETS) + 0.5) * len(events) / _RISK_SETS).astype(np.int64))]
        order = np.argsort(cohort.exit, kind="stable")
        exits, entries, members = cohort.exit[order], cohort.entry[order], []
        sizes = np.zeros(len(times), dtype=np.int64)
        for turn, (time, first) in enumerate(zip(times, np.searchsorted(exits, times), strict=True)):
            at_risk = order[first:][entries[first:] < time]
            sizes[turn], stride = len(at_risk), -(-len(at_risk) // _MOST_AT_RISK)
            members.append(at_risk[turn * stride // len(times) :: stride])
        group, subject = np.repeat(np.arange(len(times)), list(map(len, members))), np.concatenate(members)
        return RiskSets(
            sizes, group, subject, {link: read(times[group], subject) for link, read in self.readers.items()}
        )

    @cached_property
    def random_readings(self) -> list[Floats]:
        """For each association, its link's reading g (q, events) of the whitened random columns at the probe.

        It is scaled so that, over the event times where the link is active, the link's variance is tr(g′ D g).
        """
        time, subject = self.probe
        readings = {link: reader(time, subject) for link, reader in self.readers.items()}
        scaled = []
        for column in self.associations:
            assert column.link is not None
            trajectory = self.readers[column.link].trajectory
            natural = trajectory.expand(trajectory.random, readings[column.link][column.component], subject)
            scaled.append(_over_active_times(trajectory.random_transform.T @ natural, column))
        return scaled

    def _offsets(self) -> list[HazardColumn]:
        offsets = []
        for node in self.formula.offsets:
            factor = (
                None if reads_assays(node, Vocabulary.of(self.study.cohort)) else self.study.make_factor(node, False)
            )
            if factor is None or len(factor.columns.names) > 1:
                raise LagmarkError(f"In a joint model, offset({label(node)}) must be a number from subject columns.")
            offsets.append(HazardColumn(label(node), "offset", products([factor])[0], offset=True))
        return offsets

    def _learn_baselines(self) -> list[list[Baseline]]:
        study, cohort = self.study, self.study.cohort
        check_knots(study.options, *study.span)
        lags = [link.lag for link in self.readers if link.early == "zero" and link.lag and not study.own_origins]
        steps = study.origins[0] + np.array(lags)
        rows: list[list[Baseline]] = [[] for _ in study.strata]
        for cause in range(len(study.causes)):
            start = study.learnt["start"]
            if study.learnt["origin"] is not None:
                start = max(start, study.learnt["origin"] + self.learnt["waits"][cause])
            for stratum in range(len(study.strata)):
                inside = study.stratum == stratum
                events = cohort.exit[inside & (self.cause == cause + 1)]
                span = start, blurred_range(cohort.exit[inside] if inside.sum() >= FEWEST else cohort.exit)[1]
                rows[stratum].append(
                    learn_baseline(
                        study.options, events, span, (study.start, cohort.exit[inside].max()), steps, cohort.tolerance
                    )
                )
        return rows

    def _learn_waits(self) -> list[float]:
        """With no event before a nuisance term settles, its coefficient would grow without end: that stretch goes."""
        study, waits = self.study, []
        plain = [column.link for column in self.associations if column.link and not column.others.picks]
        settled = [
            link.reach + ((link.window or np.inf) if link.kind == "area" else 0.0)
            for link in plain
            if link.brings_nuisance and study.options.invariant
        ]
        for cause, name in enumerate(study.causes, start=1):
            if not (self.cause == cause).any():
                raise UnfitError(f"There is no {name} in usable follow-up, so it has no hazard to fit.", "no_events")
            first = (study.cohort.exit - study.origins)[self.cause == cause].min() + study.cohort.tolerance
            waits.append(max([0.0, *(delay for delay in settled if delay <= first)]))
        return waits

    def _learn_scaling(self) -> tuple[list[float], list[float]]:
        timed = TimedValues(*self.probe)
        constant = {link: reader(*self.probe)[:, 0] for link, reader in self.readers.items()}
        centres, scales = [], []
        for index, column in enumerate(self.columns):
            steady = steady_values(column.others.part("steady"), self.study.cohort.n_subjects)
            centre = float(steady.mean()) if column.centred else 0.0
            scale = _root_mean_square(steady - centre) * _root_mean_square(timed(column.others.part("timed")))
            if column.link and column.constant:
                scale *= _root_mean_square(constant[column.link][column.component])
            elif column.link:
                scale *= np.linalg.norm(self.random_readings[index])
            centres.append(centre)
            # A column that is constant but for rounding must not be blown up into one that seems to vary.
            scales.append(1.0 if column.offset else float(scale) if scale > 1e-12 * abs(centre) else 1e100)
        return centres, scales


def _root_mean_square(values: Floats | float) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _over_active_times(readings: Floats, column: HazardColumn) -> Floats:
    active = readings.any(axis=0)
    if active.any():
        return readings / np.sqrt(np.count_nonzero(active))
    if column.link and column.link.reads_change and not column.link.lag:
        reason = "has no random slope, so it is the same for everyone. Give the marker (time | id)"
    else:
        reason = "is the same for everyone at every event. It needs a random slope, or events after its lag"
    raise UnfitError(f"{column.name} {reason}.", "constant")
