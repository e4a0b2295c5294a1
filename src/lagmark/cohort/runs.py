"""Index arithmetic on arrays that are in order of subject."""

import numpy as np

from lagmark.arrays import Flags, Floats, Ints


def run_starts(keys: np.ndarray) -> Flags:
    """Where a run of equal keys begins."""
    starts = np.ones(len(keys), dtype=bool)
    np.not_equal(keys[1:], keys[:-1], out=starts[1:])
    return starts


def spans(first: Ints, count: Ints) -> tuple[Ints, Ints]:
    """Every (i, first[i] + j) with 0 ≤ j < count[i]."""
    owner = np.repeat(np.arange(len(count)), count)
    return owner, np.arange(len(owner)) + (first - (np.cumsum(count) - count))[owner]


def owned(array: np.ndarray) -> np.ndarray:
    """The array as a kernel wants it: Numba would compile again for a read-only or strided one."""
    return np.require(array, requirements=["C", "W"])


def run_continues(keys: np.ndarray) -> Flags:
    """Where the next key is the same."""
    return ~np.roll(run_starts(keys), -1)


def paired(subject: Ints, value: Floats) -> np.ndarray:
    """Keys that sort by subject and then by value, which is how NumPy orders complex numbers."""
    keys = subject.astype(np.complex128)
    keys.imag = value
    return keys
