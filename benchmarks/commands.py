"""Times each command in a new process, from files to files, on a small study and on one ten times its size.

python benchmarks/commands.py [--subjects 2000] [--features 100] [COMMAND ...]
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time

from harness import duration, print_markdown

DATA = "--subjects study/subjects.csv --assays study/assays.csv"
LAGGED = "'value(f0000, lag=1) + age + sex'"
PANEL = "'value(feature, lag=1) + age + sex'"
COMMANDS = {
    "audit": f"audit {DATA}",
    "intervals": f"intervals f0000 f0001 {DATA}",
    "cox": f"cox {LAGGED} {DATA}",
    "cox, no report": f"cox {LAGGED} {DATA} --no-report",
    "joint": f"joint {LAGGED} {DATA}",
    "joint, no report": f"joint {LAGGED} {DATA} --no-report",
    "lag-profile": f"lag-profile {LAGGED} --lags 0,0.5,1,2,3 {DATA}",
    "scan": f"scan {PANEL} {DATA}",
    "scan, joint": f"scan {PANEL} --model joint {DATA}",
    "penalized": f"penalized {PANEL} --folds 5 {DATA}",
    "predict": f"predict model.lagmark --landmark 3 --within 1,3 {DATA}",
    "accuracy": f"accuracy --formula {LAGGED} --folds 5 --landmark 3 --within 3 {DATA}",
}


def seconds(line: str, folder: str, **environment: str) -> float:
    command, start = [sys.executable, "-m", "lagmark", *shlex.split(line)], time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"lagmark {line}\n{done.stderr}")
    return time.perf_counter() - start


def start_up() -> None:
    with tempfile.TemporaryDirectory() as folder:
        first, second = (seconds("demo", folder, NUMBA_CACHE_DIR=folder) for _ in range(2))
        rows = {"--help": min(seconds("--help", folder) for _ in range(3)), "demo, compiling": first, "demo": second}
    print_markdown([["Command", "Time"], *([name, duration(taken)] for name, taken in rows.items())])


def at_size(subjects: int, features: int, names: list[str]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        times = [seconds(f"simulate --subjects {subjects} --features {features} --seed 11 --out study", folder)]
        seconds(f"joint {LAGGED} {DATA} --save model.lagmark", folder)
        return times + [seconds(f"{COMMANDS[name]} --out out-{place}", folder) for place, name in enumerate(names)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("commands", nargs="*", help=f"by default all of: start-up; {'; '.join(COMMANDS)}")
    parser.add_argument("--subjects", type=int, default=2_000)
    parser.add_argument("--features", type=int, default=100)
    options = parser.parse_args()
    asked = options.commands or ["start-up", *COMMANDS]
    if "start-up" in asked:
        start_up()
    if names := [name for name in asked if name != "start-up"]:
        at_size(200, 3, names)  # so that every kernel is compiled
        sizes = options.subjects, 10 * options.subjects
        columns = [map(duration, at_size(size, options.features, names)) for size in sizes]
        header = [f"Command, {options.features:,} features", *(f"{size:,} subjects" for size in sizes)]
        print_markdown([header, *zip(["simulate", *names], *columns, strict=True)])


if __name__ == "__main__":
    main()
