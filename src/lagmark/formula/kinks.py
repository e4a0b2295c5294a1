"""Where a function of time bends or jumps, so that integrals over time can be cut there."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.formula.evaluate import Learnt, numbers
from lagmark.formula.functions import COMPARISONS, PARAMETERS, operands
from lagmark.formula.parser import bind, number_list
from lagmark.formula.scopes import Scope, time_scope
from lagmark.formula.syntax import (
    ENTRY,
    SINCE_ENTRY,
    TIME,
    Call,
    Literal,
    Node,
    changes_with_time,
    mentions,
    render,
    walk,
)

_BISECTIONS = 50
ANYONE = replace(time_scope(np.zeros(1)), entry=np.zeros(1))  # One subject, who enters at 0 and has no columns


def find_kinks(node: Node, subjects: Scope, learnt: Learnt, span: tuple[float, float]) -> tuple[Ints, Floats]:
    """(subject, time) of each kink within the span, taking the arguments that switch to be monotone in time."""
    everyone = np.arange(subjects.size)
    owners, times = [everyone[:0]], [np.zeros(0)]
    for argument, level in _switches(node, learnt):
        if argument in (TIME, SINCE_ENTRY):
            owners.append(everyone)
            times.append(np.full(len(everyone), level) + (0.0 if argument == TIME else subjects.lookup(ENTRY)))
        else:
            crosses, time = _crossing(argument, level, subjects, everyone, learnt, span)
            owners.append(everyone[crosses])
            times.append(time[crosses])
    return np.concatenate(owners), np.concatenate(times)


def is_rough_at_zero(node: Node) -> bool:
    """Whether a root, log or fractional power of time needs finer panels near 0."""
    for call in _calls_of_time(node):
        power = call.arguments[-1]
        whole_power = isinstance(power, Literal) and not isinstance(power.value, str) and power.value % 1 == 0
        if call.function.startswith(("log", "sqrt")) or (call.function == "^" and not whole_power):
            return True
    return False


def _calls_of_time(node: Node) -> Iterator[Call]:
    return (part for part in walk(node) if isinstance(part, Call) and changes_with_time(part))


def _switches(node: Node, learnt: Learnt) -> Iterator[tuple[Node, float]]:
    """Each expression, and level of it, at which some function changes form."""
    for call in _calls_of_time(node):
        inputs = operands(call)
        if call.function in ("ns", "bs"):
            yield from ((inputs[0], knot) for knot in learnt[render(call)])
        elif call.function == "cut":
            yield from ((inputs[0], end) for end in number_list(bind(call, PARAMETERS["cut"])["breaks"], "breaks"))
        elif call.function == "abs":
            yield inputs[0], 0.0
        elif call.function in (*COMPARISONS, "pmin", "pmax"):
            yield Call("-", tuple(inputs)), 0.0


def _crossing(
    argument: Node, level: float, subjects: Scope, owner: Ints, learnt: Learnt, span: tuple[float, float]
) -> tuple[np.ndarray, Floats]:
    def above(time: Floats) -> np.ndarray:
        return numbers(argument, time_scope(time, subjects, owner), learnt) > level

    # Just inside the span, where log(time) is still finite.
    low, high = np.full(len(owner), span[0]), np.full(len(owner), span[1])
    if mentions(argument, SINCE_ENTRY):
        low = np.maximum(low, subjects.lookup(ENTRY))
    low += 1e-9 * (span[1] - span[0])
    at_start = above(low)
    crosses = at_start != above(high)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        before = above(middle) == at_start
        low, high = np.where(before, middle, low), np.where(before, high, middle)
    return crosses, low
