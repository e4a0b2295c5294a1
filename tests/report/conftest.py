import pytest

import lagmark as lm

HOSTILE = (
    "</script><script>window.hacked=1</script>",
    "<img src=x onerror=window.hacked=1>",
    "=SUM(A1)",
    "$\\frac{$ `&amp;",
    "{{ 7*7 }} <!--",
    "白蛋白 5'-NT",
)


@pytest.fixture
def hostile():
    """A cohort whose features have hostile names, in the order of HOSTILE."""
    subjects, assays = lm.datasets.simulate_tables(200, features=len(HOSTILE), alpha=0.8)
    return lm.Cohort(subjects, assays.set_axis(["id", "time", *HOSTILE], axis="columns"))
