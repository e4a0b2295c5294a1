from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info, threadpool_limits

from lagmark.numerics.blas import one_blas_thread


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_limit_holds_inside_and_other_threads_leave_it_alone():
    limited = one_blas_thread()(lambda _: blas_threads())
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = blas_threads()
        assert limited(0) <= {1}
        assert list(pool.map(limited, range(8))) == [before] * 8
        assert blas_threads() == before
