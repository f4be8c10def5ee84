"""Results that a release saved open in every later one. Each folder was written by that release's own commands."""

import json
import shutil

import pytest

import compare
from compare.bundle import read_results
from compare.results import plain
from tests.helpers import CASES

FOLDERS = sorted((CASES / "bundles-0.2.0").iterdir())


def holds(whole, part):
    if isinstance(part, dict):
        return all(holds(whole.get(key), value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_released_bundle_opens_whole(cli, tmp_path, folder):
    copy, saved = shutil.copytree(folder, tmp_path / "copy"), json.loads((folder / "results.json").read_text())
    assert holds(plain(read_results(copy)), saved)
    assert cli("render", copy)[0] == 0
    assert saved["title"] in (copy / "report.html").read_text()
    for run in (run for problem in saved["problems"].values() for run in problem["runs"].values()):
        if "draws_file" in run:
            draws = compare.load_draws(copy / run["draws_file"])
            assert draws.draws[..., 0].mean() == pytest.approx(run["summary"][draws.names[0]]["mean"])
