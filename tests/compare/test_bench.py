import json
import signal
import subprocess
import sys
import zipfile

import numpy as np
import psutil
import pytest

from compare.backends.stan.program import STAN
from compare.problems import REGISTRY
from compare.rows import peers
from pyinfer.science.gaussian import GaussianModel
from tests.helpers import all_ended, start, wait_for

pytestmark = pytest.mark.slow

SLOW = """
import time
import numpy as np

def exact(target, *, warmup, draws, rng):
    time.sleep(0.3)
    return rng.multivariate_normal([0.3, 0.7], [[0.0016, -0.00048], [-0.00048, 0.0004]], draws)

def hangs(target, *, warmup, draws, rng):
    time.sleep(600)
"""


def results(folder):
    return json.loads((folder / "results.json").read_text())


def checksums(folder):
    runs = results(folder)["problems"]["gaussian-2d"]["runs"]
    return {name: [repeat["draws_sha256"] for repeat in run["repeats"]] for name, run in runs.items()}


@pytest.fixture
def grid(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW)
    return [
        "bench",
        "--problems",
        "gaussian-2d",
        "--repeats",
        4,
        "--samplers",
        f"auto,{tmp_path / 'slow.py'}:exact,stan-diag",
    ]


def test_every_peer_runs_on_the_same_density(cli, tmp_path):
    status, _ = cli("bench", "--problems", "radon-pooled", "--repeats", 1, "--out", tmp_path)
    found = results(tmp_path)
    runs = found["problems"]["radon-pooled"]["runs"]
    assert status == 0
    for name in peers.PEERS:
        assert runs[name]["verdict"] in ("agree", "inconclusive"), runs[name]
        assert runs[name]["ess_per_second"] > 0
    best = max(run["ess_per_second"] for name, run in runs.items() if name not in ("auto", "nuts"))
    assert found["bench"]["overall"]["auto"]["geometric_mean"] == pytest.approx(runs["auto"]["ess_per_second"] / best)


def test_a_killed_grid_resumes_and_redoes_only_what_changed(cli, grid, tmp_path):
    out = tmp_path / "out"
    process = start(*grid, "--out", out)
    wait_for(lambda: len(list(out.glob("cells/*.json"))) >= 4)
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.communicate()
    wait_for(lambda: all_ended(children), 20)
    before = {path: path.read_bytes() for path in out.glob("cells/*.json")}
    assert 4 <= len(before) < 15

    assert cli(*grid, "--out", out)[0] == 0
    assert results(out)["bench"]["reused_cells"] == len(before)
    assert all(path.read_bytes() == content for path, content in before.items())
    (tmp_path / "slow.py").write_text(SLOW.replace("0.3)", "0.0)"))
    cli(*grid, "--out", out)
    assert results(out)["bench"]["reused_cells"] == 10


def test_a_hang_is_that_cells_result(cli, grid, tmp_path):
    status, _ = cli(
        *grid[:3],
        "--repeats",
        1,
        "--samplers",
        f"{tmp_path / 'slow.py'}:hangs,auto",
        "--time-limit",
        1.5,
        "--out",
        tmp_path,
    )
    hung, fine = results(tmp_path)["problems"]["gaussian-2d"]["runs"].values()
    assert (status, hung["verdict"], fine["verdict"]) == (3, "inconclusive", "agree")
    assert "raise --time-limit" in hung["reason"]


def test_a_verdict_that_runs_out_of_time_is_inconclusive_and_workers_leave_no_files(cli, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.setattr("compare.pipeline.VERDICT_TIME_FACTOR", 1e-4)
    arguments = "--problems", "gaussian-2d", "--samplers", "auto,stan-diag", "--repeats", 1, "--time-limit", 20
    status, printed = cli("bench", *arguments, "--out", tmp_path / "out")
    problem = results(tmp_path / "out")["problems"]["gaussian-2d"]
    assert (status, problem["runs"]["auto"]["verdict"], problem["ratios"]) == (3, "inconclusive", {})
    assert "raise --time-limit" in printed
    assert not list(scratch.iterdir())


def test_a_rerun_tries_a_crashed_cell_again(cli, tmp_path):
    needed = tmp_path / "needed"
    (tmp_path / "fussy.py").write_text(SLOW.replace("time.sleep(0.3)", f"open({str(needed)!r}).close()"))
    arguments = "--problems", "gaussian-2d", "--samplers", f"{tmp_path / 'fussy.py'}:exact", "--repeats", 1
    assert cli("bench", *arguments, "--out", tmp_path / "out")[0] == 2
    needed.touch()
    assert cli("bench", *arguments, "--out", tmp_path / "out")[0] == 0


def test_dask_gives_the_local_draws_and_survives_a_killed_worker(cli, grid, tmp_path):
    def dask(*arguments):
        folder = tmp_path / f"disk {len(processes)}"
        folder.mkdir()
        command = [
            sys.executable,
            "-m",
            "distributed.cli." + arguments[0],
            *arguments[1:],
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        processes.append(
            subprocess.Popen([*command, "--dashboard-address", "127.0.0.1:0"], cwd=folder, stderr=subprocess.DEVNULL)
        )

    processes, address_file = [], tmp_path / "scheduler.json"
    assert cli(*grid, "--out", tmp_path / "local")[0] == 0
    try:
        dask("dask_scheduler", "--port", "0", "--scheduler-file", address_file)
        address = json.loads(wait_for(lambda: address_file.exists() and address_file.read_text()))["address"]
        for _ in range(2):
            dask("dask_worker", address, "--nthreads", "1", "--no-nanny")
        client = start(*grid, "--scheduler", address, "--out", tmp_path / "dask")
        processes.append(client)

        def workers_seen():
            return {json.loads(path.read_text())["worker"] for path in (tmp_path / "dask").glob("cells/*.json")}

        wait_for(lambda: len(workers_seen()) == 2 or client.poll() is not None)
        (tmp_path / "slow.py").unlink()  # the workers must not need the client's files
        assert client.poll() is None, client.communicate()[0]
        processes[1].send_signal(signal.SIGKILL)
        printed = client.communicate(timeout=400)[0]
        assert client.returncode == 0, printed
    finally:
        for process in processes:
            process.kill()
    assert checksums(tmp_path / "dask") == checksums(tmp_path / "local")


@pytest.fixture
def posteriordb(tmp_path):
    """A small one of our own, in that layout: right reference draws, wrong ones, and none."""
    root, model = tmp_path / "pdb" / "posterior_database", GaussianModel()

    def save(path, value):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(root / f"{path}.json.zip", "w") as archive:
            archive.writestr("content.json", json.dumps(value))

    save(
        "data/data/point",
        {key: value.tolist() for key, value in REGISTRY["gaussian-2d"].programs(model)["plain"].data.items()},
    )
    for folder in "posteriors", "models/stan":
        (root / folder).mkdir(parents=True)
    (root / "models/stan/gaussian.stan").write_bytes((STAN / "gaussian.stan").read_bytes())
    (root / "posteriors" / "unused.json").write_text("not even JSON")
    for name, shift in {"right": 0.0, "wrong": 0.01, "none": None}.items():
        entry = {
            "model_name": "gaussian",
            "data_name": "point",
            "reference_posterior_name": None if shift is None else name,
        }
        (root / "posteriors" / f"point-{name}.json").write_text(json.dumps(entry))
        if shift is not None:
            draws = np.random.default_rng(1).multivariate_normal(model.mean + shift, model.covariance, (10, 1000))
            save(
                f"reference_posteriors/draws/draws/{name}",
                [{"omega_m": c[:, 0].tolist(), "h": c[:, 1].tolist()} for c in draws],
            )
    return root.parent


def test_posteriordb_references_are_used_and_a_difference_is_checked_against_cmdstan(cli, posteriordb, tmp_path):
    arguments = "bench", "--posteriordb", posteriordb, "--samplers", "nuts", "--repeats", 1, "--out", tmp_path / "out"
    status, _ = cli(*arguments, "--posteriors", "point-right,point-wrong,point-none")
    problems = results(tmp_path / "out")["problems"]
    assert status == 0
    assert [problem["runs"]["nuts"]["verdict"] for problem in problems.values()] == ["agree"] * 3
    assert [problem["runs"]["nuts"]["judged_against"] for problem in problems.values()] == [
        "stored draws",
        "stan-diag",
        "stan-diag",
    ]
    status, printed = cli(*arguments, "--posteriors", "point-rihgt")
    assert (status, "point-right" in printed) == (2, True)
