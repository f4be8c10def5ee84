"""What a command keeps, and what it leaves running."""

import json
import signal

import psutil
import pytest

import compare
from tests.helpers import all_ended, start, wait_for

SLOW = """
import os, pathlib, time, pyinfer

def density(x):
    (pathlib.Path(__file__).parent / f"called by {os.getpid()}").touch()
    time.sleep(0.002)
    return -0.5 * x @ x, -x

target = pyinfer.Target(density, 2, grad=True)
"""


def test_a_default_folder_keeps_other_problems(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arguments in ["gaussian-2d"], ["jla-binned"], ["jla-binned"], ["jla-binned", "--cosmology", "lcdm"]:
        assert cli("fit", *arguments)[0] == 0
    bundles = {path.parent: json.loads(path.read_text())["problems"] for path in tmp_path.rglob("results.json")}
    assert sorted(p["dimensions"] for problems in bundles.values() for p in problems.values()) == [2, 2, 3]
    for folder, problems in bundles.items():
        (problem,) = problems.values()
        assert compare.load_draws(folder / problem["runs"]["auto"]["draws_file"]).names[0] == "omega_m"
        assert (folder / "report.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_fit_says_what_is_true_and_leaves_no_worker(tmp_path, how):
    (tmp_path / "slow.py").write_text(SLOW)
    process = start("fit", f"{tmp_path / 'slow.py'}:target", "--draws", 50_000, "--out", tmp_path / "out")
    wait_for(lambda: len(list(tmp_path.glob("called by *"))) > (psutil.cpu_count() > 1))
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(how)
    assert wait_for(lambda: all_ended(children), 10)
    assert how == signal.SIGKILL or "Nothing had been saved" in process.communicate()[0]
