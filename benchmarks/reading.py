"""Reading a wide CSV beside PyArrow's own reader, and building a cohort from frames.

python benchmarks/reading.py [--rows 30000] [--columns 3000] [--counts]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from harness import Row, best_time, print_table

import lagmark as lm


def write_panel(path: Path, rows: int, columns: int, counts: bool) -> None:
    """An assay table with padded text ids, and 1% of its cells missing."""
    rng = np.random.default_rng(1)
    table = {"id": [f"{row // 6:06d}" for row in range(rows)], "time": np.arange(rows) % 6 * 0.75}
    for column in range(columns):
        values = rng.geometric(0.01, rows) - 1 if counts else rng.normal(size=rows).round(4)
        table[f"f{column:04d}"] = pa.array(values, mask=rng.random(rows) < 0.01)
    pyarrow.csv.write_csv(pa.table(table), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=30_000)
    parser.add_argument("--columns", type=int, default=3_000)
    parser.add_argument("--counts", action="store_true", help="whole numbers, as from sequencing")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "assays.csv"
        write_panel(path, options.rows, options.columns, options.counts)
        ours = best_time(lambda: lm.read(path), warm=False)
        theirs = best_time(lambda: pyarrow.csv.read_csv(path), warm=False)
    rows = [Row(f"Read a {options.rows:,} x {options.columns:,} CSV", ours, "pyarrow.csv", theirs, round(1 / 1.5, 2))]
    for subjects in (5_000, 200_000):
        tables = lm.datasets.simulate_tables(subjects)
        rows.append(Row(f"Cohort of {subjects:,} subjects", best_time(lambda tables=tables: lm.Cohort(*tables))))
    print_table(rows)


if __name__ == "__main__":
    main()
