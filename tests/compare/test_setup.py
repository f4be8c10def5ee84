"""Finding, installing and doing without CmdStan."""

import os
import shutil
import subprocess
import sys

import pytest

from compare.backends.stan import toolchain
from pyinfer.engine import jit
from pyinfer.paths import cache_folder
from tests.helpers import ROOT, start


@pytest.mark.slow
def test_two_first_runs_at_once_in_an_awkward_cache_with_no_compiler_on_path(tmp_path):
    cache = tmp_path / "mon cache é"
    environment = {key: value for key, value in os.environ.items() if key != "CMDSTAN"}
    environment |= {"PYINFER_CACHE": str(cache), "PATH": str(tmp_path), "CXXFLAGS": "-no-such-flag"}
    runs = [start("compare", "gaussian-2d", "--repeats", 1, "--out", tmp_path / name, env=environment) for name in "ab"]
    printed = "".join(run.communicate()[0] for run in runs)
    assert [run.returncode for run in runs] == [0, 0], printed
    assert (printed.count("Installing CmdStan"), printed.count("Building a Stan program")) == (1, 1)
    shutil.rmtree(cache)


def test_the_users_own_cmdstan(cli, monkeypatch):
    monkeypatch.setenv("CMDSTAN", str(toolchain.require_cmdstan().home))
    status, printed = cli("doctor")
    assert (status, "Nothing to fix" in printed) == (0, True)


@pytest.mark.parametrize(
    ("makefile", "has_stanc", "words"),
    [
        (None, False, "not a CmdStan folder"),
        ("2.30.1", True, "older"),
        ("2.39.0", False, "not been built"),
        ("2.39.0", True, "not on PATH"),
    ],
)
def test_a_broken_cmdstan_gets_one_fix_and_blocks_only_stan(cli, monkeypatch, tmp_path, makefile, has_stanc, words):
    if makefile:
        (tmp_path / "makefile").write_text(f"CMDSTAN_VERSION := {makefile}")
    if has_stanc:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin" / "stanc").touch(0o755)
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    status, printed = cli("doctor")
    assert (status, words in printed, str(tmp_path) in printed, printed.count("Fix:")) == (2, True, True, 1)
    assert cli("compare", "gaussian-2d", "--out", tmp_path / "compare")[0] == 2
    assert cli("fit", "gaussian-2d", "--out", tmp_path / "fit")[0] == 0


def test_no_network(cli, monkeypatch, tmp_path):
    import socket

    with socket.socket() as refusing:  # bound but not listening, so a connection is refused at once
        refusing.bind(("127.0.0.1", 0))
        for name in "HTTPS_PROXY", "https_proxy":
            monkeypatch.setenv(name, f"http://127.0.0.1:{refusing.getsockname()[1]}")
        for name in "CMDSTAN", "NO_PROXY", "no_proxy":
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setattr(toolchain, "cache_folder", lambda: tmp_path)
        status, printed = cli("report", "--problems", "gaussian-2d", "--out", tmp_path / "out")
    assert (status, "Check the network" in printed) == (2, True), printed
    assert toolchain.find_cmdstan() is None


@pytest.mark.parametrize("name", ["science/expansion.py", "kernels/move.py"])
def test_editing_a_helper_or_a_constant_in_another_file_moves_the_compiled_cache(tmp_path, name):
    shutil.copytree(ROOT / "pyinfer", tmp_path / "pyinfer")

    def location():
        script = "from pyinfer.engine import jit; print(jit._cache_location())"
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip()

    assert location() == jit._cache_location()
    assert location().startswith(str(cache_folder()))
    with (tmp_path / "pyinfer" / name).open("a") as file:
        file.write("# edited\n")
    assert location() != jit._cache_location()


def test_help_imports_nothing_heavy():
    script = "import sys, compare.cli; compare.cli.invoke(['--help']); assert 'numpy' not in sys.modules"
    assert b"validate" in subprocess.check_output([sys.executable, "-c", script], cwd=ROOT)
