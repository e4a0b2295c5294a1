"""Real data that ship with lagmark."""

from pathlib import Path
from typing import Any

import pandas as pd

from lagmark.cohort import Cohort

_FOLDER = Path(__file__).parent / "data"


def pbcseq(**options: Any) -> Cohort:
    """The Mayo Clinic trial in primary biliary cirrhosis: 312 patients and 1,945 visits, with time in years.

    The subjects have `event` (1 for death), `cause` (censored, transplant or death), `trt`, `age` and `female`; the
    assays are `bili`, `albumin`, `protime`, `ast`, `platelet`, `alk_phos` and `chol`. `options` go to `Cohort`, as
    in `pbcseq(event="cause", event_values={"death": "death", "transplant": "transplant"})`.

    The data are those of Murtaugh et al. (1994), exported from Terry Therneau's survival package for R.
    """
    subjects, assays = (pd.read_csv(_FOLDER / f"pbcseq_{table}.csv") for table in ("subjects", "assays"))
    return Cohort(subjects, assays, **{"time_unit": "years", **options})
