"""Threads, clusters and checkpoints all give the same table."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from scan.scan_cases import cohort
from threadpoolctl import threadpool_info, threadpool_limits

import lagmark as lm
from lagmark.models.cox.scan.scanner import CoxScanner
from lagmark.models.joint.scanner import JointScanner
from lagmark.numerics.cores import allocated_cores
from lagmark.scanning import progress

FORMULA, FEATURES, BLOCK = "value(feature, lag=1) + age", 600, 256
KILLED_AFTER_ONE_BLOCK = f"""
import os, sys
import lagmark as lm
from lagmark.scanning.checkpoint import Checkpoint
from scan.scan_cases import cohort

add = Checkpoint.add
Checkpoint.add = lambda self, fits: (add(self, fits), os._exit(9))
lm.scan({FORMULA!r}, cohort(features={FEATURES}), checkpoint=sys.argv[1], n_jobs=1)
"""


@pytest.fixture(scope="module")
def data():
    return cohort(features=FEATURES)


@pytest.fixture(scope="module")
def expected(data):
    return lm.scan(FORMULA, data, n_jobs=1).table


@pytest.fixture
def fitted(monkeypatch):
    """The names of the features that get fitted."""
    names, fit_block = [], CoxScanner.fit_block
    monkeypatch.setattr(CoxScanner, "fit_block", lambda *given: names.extend(given[1]) or fit_block(*given))
    return names


def assert_same(hits, expected):
    pd.testing.assert_frame_equal(hits.table, expected, check_exact=True)


def test_threads_hold_blas_to_one_thread_and_give_the_same_table(data, expected, monkeypatch):
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen, fit_block = set(), CoxScanner.fit_block
    monkeypatch.setattr(CoxScanner, "fit_block", lambda *given: seen.update(blas_threads()) or fit_block(*given))
    with threadpool_limits(2):
        before = blas_threads()
        assert_same(lm.scan(FORMULA, data, n_jobs=3), expected)
        assert blas_threads() == before
    assert seen <= {1}


def test_all_cores_means_those_allocated(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert allocated_cores() == 1


def test_a_killed_scan_resumes(data, expected, tmp_path, fitted):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, "-c", KILLED_AFTER_ONE_BLOCK, tmp_path], env=environment).returncode == 9
    (tmp_path / ".half-written-fits-0.json").write_text('{"key": ')
    assert_same(lm.scan(FORMULA, data, checkpoint=tmp_path, n_jobs=2, ties="efron"), expected)
    assert sorted(fitted) == sorted(data.features[BLOCK:])
    assert_same(lm.scan(FORMULA, data, checkpoint=tmp_path), expected)
    assert len(fitted) == FEATURES - BLOCK


def test_an_interrupted_scan_keeps_what_it_had(data, tmp_path, fitted, monkeypatch):
    def read_two_blocks(names):
        if len(names) == FEATURES % BLOCK:
            raise KeyboardInterrupt
        return lm.Cohort.read_features(data, names)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(data, "read_features", read_two_blocks)
        lm.scan(FORMULA, data, checkpoint=tmp_path, n_jobs=1)
    lm.scan(FORMULA, data, checkpoint=tmp_path)
    assert sorted(fitted) == sorted(data.features)


def one_cell_changed():
    data = cohort()
    values = data.read_features(data.features)
    values[0, -1] += 1e-9
    return data.with_features(data.features, values)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"formula": "feature"}, "formula"),
        ({"lags": [0, 1]}, "lags"),
        ({"ties": "breslow"}, "options"),
        ({"features": ["m0"]}, "features"),
        ({"cohort": one_cell_changed()}, "data"),
        ({"cohort": cohort(baseline_within=1)}, "data"),
    ],
)
def test_another_scans_checkpoint_is_refused_and_kept(change, named, tmp_path):
    request = {"formula": "feature + age", "cohort": cohort(), "checkpoint": tmp_path}
    lm.scan(**request)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(lm.LagmarkError, match=f"differs in its {named}"):
        lm.scan(**request | change)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_foreign_and_damaged_checkpoints_are_refused(tmp_path, monkeypatch):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    lm.scan("feature", cohort(), checkpoint=ours)
    lm.scan("feature + age", cohort(), checkpoint=theirs)
    (stray,) = theirs.glob("fits-*")
    stray = stray.rename(ours / stray.name)
    with pytest.raises(lm.LagmarkError, match="from another scan"):
        lm.scan("feature", cohort(), checkpoint=ours)
    stray.write_text("{")
    with pytest.raises(lm.LagmarkError, match="cannot be read"):
        lm.scan("feature", cohort(), checkpoint=ours)
    with pytest.raises(lm.LagmarkError, match="is a file"):
        lm.scan("feature", cohort(), checkpoint=stray)
    monkeypatch.setattr("lagmark.scanning.checkpoint.FORMAT", 1)
    with pytest.raises(lm.LagmarkError, match="version"):
        lm.scan("feature", cohort(), checkpoint=ours)


def test_progress_in_a_log(data, capsys, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.0)
    lm.scan(FORMULA, data, n_jobs=1)
    *_, middle, last = capsys.readouterr().err.splitlines()
    assert "512/600 features" in middle
    assert last.endswith("600/600 features, 0:00:00 left")
    lm.scan(FORMULA, data, progress=False)
    assert capsys.readouterr() == ("", "")


def test_progress_on_a_terminal(data, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", Terminal())
    lm.scan(FORMULA, data)
    assert "600/600" in sys.stderr.getvalue()


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 2, "threads_per_worker": 1}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


def test_a_cluster_gives_the_same_table_and_is_left_clean(data, expected, client, tmp_path, fitted):
    assert_same(lm.scan(FORMULA, data, executor=client, checkpoint=tmp_path), expected)
    assert not fitted
    assert "lagmark" not in str(client.run(lambda dask_worker: list(dask_worker.plugins)))
    assert_same(lm.scan(FORMULA, data, checkpoint=tmp_path), expected)
    assert not fitted


@pytest.fixture(scope="module")
def joint_request():
    return {
        "formula": "value(feature) + age",
        "cohort": lm.simulate(150, features=20),
        "model": "joint",
        "lags": [0, 1],
    }


@pytest.fixture(scope="module")
def joint_hits(joint_request):
    return lm.scan(**joint_request, n_jobs=1)


def test_a_joint_scan_is_the_same_on_threads_and_on_a_cluster(joint_request, joint_hits, client):
    assert joint_hits.statuses == {"ok": 40}
    assert_same(lm.scan(**joint_request, n_jobs=3), joint_hits.table)
    assert_same(lm.scan(**joint_request, executor=client), joint_hits.table)


def test_a_joint_scan_resumes(joint_request, joint_hits, tmp_path, monkeypatch):
    names, fit_block = [], JointScanner.fit_block

    def stop_once(*given):
        names.extend(given[1])
        if len(names) == 2 * JointScanner.block_size:
            raise KeyboardInterrupt
        return fit_block(*given)

    monkeypatch.setattr(JointScanner, "fit_block", stop_once)
    with pytest.raises(KeyboardInterrupt):
        lm.scan(**joint_request, checkpoint=tmp_path, n_jobs=1)
    assert_same(lm.scan(**joint_request, checkpoint=tmp_path, n_jobs=1), joint_hits.table)
    assert len(names) == 20 + JointScanner.block_size
    for change, named in (({"model": "cox"}, "model"), ({"baseline_hazard": "weibull"}, "options")):
        with pytest.raises(lm.LagmarkError, match=f"differs in its {named}"):
            lm.scan(**joint_request | change, checkpoint=tmp_path)


def test_a_joint_row_is_the_fit_at_its_lag(joint_request, joint_hits):
    assert joint_hits.top(1) == ["f0000"]
    for row in joint_hits.table[:4].itertuples():
        alone = lm.joint(f"value({row.feature}, lag={row.lag}) + age", joint_request["cohort"])
        for fit in (alone, joint_hits.fit(row.feature, row.lag)):
            found = fit.coefficients.iloc[0]
            assert [found["estimate"], found["std_error"]] == pytest.approx([row.estimate, row.std_error], abs=1e-5)
            assert fit.n_events == row.n_events


@pytest.mark.parametrize("scanner", [CoxScanner, JointScanner])
def test_a_worker_that_dies_in_a_block_costs_nothing(scanner, data, joint_request, client, tmp_path):
    def die_once(marker):
        fit_block = scanner.fit_block

        def doomed(*given):
            if not Path(marker).exists():
                Path(marker).touch()
                os._exit(1)
            return fit_block(*given)

        scanner.fit_block = doomed

    client.run(die_once, tmp_path / "died")
    request = joint_request if scanner is JointScanner else {"formula": FORMULA, "cohort": data}
    assert_same(lm.scan(**request, executor=client), lm.scan(**request).table)
    assert (tmp_path / "died").exists()


def test_a_worker_that_dies_during_set_up_costs_nothing(data, expected, client, tmp_path):
    def die_once(marker):
        from lagmark.scanning.worker_plugin import JobPlugin

        def doomed(self, worker):
            if not Path(marker).exists():
                Path(marker).touch()
                os._exit(1)

        JobPlugin.setup = doomed

    client.wait_for_workers(2)
    client.run(die_once, tmp_path / "died")
    assert_same(lm.scan(FORMULA, data, executor=client), expected)
    assert (tmp_path / "died").exists()


@pytest.mark.parametrize("joins_late", [False, True])
@pytest.mark.parametrize("name", ["lagmark.__version__", "lagmark.numerics.release.SOURCE_DIGEST"])
def test_a_worker_with_other_code_is_refused(name, joins_late, data, client, tmp_path, monkeypatch):
    def change(dask_worker):
        dask_worker.patch = pytest.MonkeyPatch()
        dask_worker.patch.setattr(name, "0.0.1")

    client.wait_for_workers(2)
    client.run(change)
    with monkeypatch.context() as patch, pytest.raises(lm.LagmarkError, match=r"worker at tcp.* has lagmark .*0\.0\.1"):
        if joins_late:
            patch.setattr(client, "run", lambda *given, **options: {})
        lm.scan(FORMULA, data, executor=client, checkpoint=tmp_path)
    client.run(lambda dask_worker: dask_worker.patch.undo())
    assert not list(tmp_path.glob("fits-*"))
