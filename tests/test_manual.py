"""Runs every `sh` and `python` block of the manual, a page at a time, beside copies of the examples and data."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.helpers import ROOT, missing_outside_ci

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def run(command, folder, status=0):
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.stem)
def test_examples(page, tmp_path):
    for folder in "examples", "data":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    blocks = BLOCK.findall(page.read_text())
    run([sys.executable, "-c", "\n".join(code for kind, code in blocks if kind == "python")], tmp_path)
    for line in "".join(code for kind, code in blocks if kind == "sh").replace("\\\n", "").splitlines():
        if "jax" in line and not find_spec("jax"):
            missing_outside_ci("JAX")
        expected = re.search(r"# exits (\d)", line)
        run(["bash", "-c", line], tmp_path, int(expected[1]) if expected else 0)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or re.search(f"^#+ {anchor.replace('-', '.')}$", target.read_text(), re.I | re.M), anchor


@pytest.mark.slow
def test_a_new_expansion_history_is_one_edit_a_side(tmp_path):
    for folder in "pyinfer", "compare", "stan", "data":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    edits = re.findall(
        r"^\| `(\S+\.(?:py|stan))` \| `(.*?)` \| `(.*?)` \|$", (ROOT / "docs/astronomer.md").read_text(), re.M
    )
    script = (
        "import compare; from compare.workbench import check_densities;"
        "print(check_densities(compare.load_problem('jla-binned'), ['fast'], 1)['fast'].passed)"
    )
    passed = []
    for name, old, new in reversed(edits):
        text = (tmp_path / name).read_text()
        assert text.count(old) == 1
        (tmp_path / name).write_text(text.replace(old, new))
        passed.append(run([sys.executable, "-c", script], tmp_path).strip())
    assert passed == ["False", "True"]
