"""A copy of the package with one small kernel of its own is run, changed and run again."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lagmark

KERNEL = """
from lagmark.constant import FACTOR
from lagmark.numerics.compiling import kernel

@kernel
def scaled(x):
    return FACTOR * x
"""
RUN = "from lagmark.numerics.probe import scaled; print(scaled(1.0), sum(scaled.stats.cache_hits.values()))"
NO_ROOM = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)); "


@pytest.fixture
def package(tmp_path):
    copy = tmp_path / "lagmark"
    shutil.copytree(Path(lagmark.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "numerics/probe.py").write_text(KERNEL)
    (copy / "constant.py").write_text("FACTOR = 2\n")
    return copy


def run(package, first="", **variables):
    """The kernel's value, and whether it came from the cache."""
    folders = {"PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": str(package.parent / "cache")}
    command = [sys.executable, "-B", "-c", first + RUN]
    done = subprocess.run(command, env=os.environ | folders | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    value, hits = done.stdout.split()
    return float(value), hits == "1"


def cached_files(package):
    return [path for path in (package.parent / "cache").rglob("*") if path.is_file()]


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_change_to_any_file_compiles_again_and_drops_the_old_code(package, line_end):
    for path in package.rglob("*.py"):
        path.write_bytes(line_end.join(path.read_bytes().splitlines()) + line_end)
    assert [run(package), run(package)] == [(2, False), (2, True)]
    (package / "constant.py").write_bytes(b"FACTOR = 3" + line_end)
    assert run(package) == (3, False)
    assert len(cached_files(package)) == 1


def test_another_version_or_cpu_compiles_again(package):
    run(package)
    assert run(package, NUMBA_CPU_NAME="generic") == (2, False)
    assert run(package) == (2, True)
    assert run(package, "import lagmark; lagmark.__version__ = '99'; ") == (2, False)


def test_a_damaged_file_is_compiled_again_and_mended(package):
    run(package)
    (path,) = cached_files(package)
    whole = path.read_bytes()
    middle = len(whole) // 2
    for damaged in (b"", whole[:middle], whole[:middle] + b"\xff" * 64 + whole[middle + 64 :]):
        path.write_bytes(damaged)
        assert run(package) == (2, False)
    assert run(package) == (2, True)


def test_a_full_disk_costs_only_the_cache(package):
    pytest.importorskip("resource")
    run(package)
    (package / "constant.py").write_text("FACTOR = 3\n")
    assert run(package, NO_ROOM) == (3, False)
    assert not cached_files(package)
    assert run(package) == (3, False)
