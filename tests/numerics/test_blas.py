import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

import lagmark as lm
from lagmark.models.cox import fit as cox_fit
from lagmark.models.cox.penalized.scaling import Scaled
from lagmark.numerics.blas import one_blas_thread


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_limit_outlasts_the_thread_that_set_it_and_is_then_restored():
    before, first_in, second_in = blas_threads(), threading.Event(), threading.Event()

    @one_blas_thread()
    def first():
        first_in.set()
        second_in.wait()
        return blas_threads()

    with ThreadPoolExecutor(1) as pool:
        seen = pool.submit(first)
        first_in.wait()
        with one_blas_thread():
            second_in.set()
            assert seen.result() <= {1}
            assert blas_threads() <= {1}
        assert blas_threads() == before


def test_an_error_restores_the_limit():
    before = blas_threads()
    with pytest.raises(lm.LagmarkError):
        lm.cox("bili + I(2 * bili)", lm.datasets.pbcseq())
    assert blas_threads() == before


def test_fits_and_scans_at_once_hold_the_limit_and_restore_it(monkeypatch):
    cohort, before, seen = lm.simulate(150, features=3), blas_threads(), []
    estimate, solve = cox_fit.estimate, Scaled.solve
    monkeypatch.setattr(cox_fit, "estimate", lambda *given: seen.append(blas_threads()) or estimate(*given))
    monkeypatch.setattr(Scaled, "solve", lambda *given: seen.append(blas_threads()) or solve(*given))
    calls = [
        lambda: lm.cox("f0000 + age", cohort),
        lambda: lm.scan("feature + age", cohort, progress=False),
        lambda: lm.penalized_cox("feature + age", cohort, n_penalties=3, folds=2).cv,
    ]
    for call in calls:
        call()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda call: call(), calls * 3))
    assert len(seen) >= 12
    assert set().union(*seen) <= {1}
    assert blas_threads() == before
