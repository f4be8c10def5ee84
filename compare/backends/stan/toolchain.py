"""Finding CmdStan, or installing it, and building programs with it into the cache."""

import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock
from loky import cpu_count

from pyinfer.errors import InputError, SetupError
from pyinfer.paths import cache_folder

VERSION = "2.39"
OLDEST_VERSION = (2, 37)  # cmdstanpy's limit
# conda-forge names its compilers after the platform.
COMPILERS = {
    ("Linux", "x86_64"): "x86_64-conda-linux-gnu-g++",
    ("Linux", "aarch64"): "aarch64-conda-linux-gnu-g++",
    ("Linux", "ppc64le"): "powerpc64le-conda-linux-gnu-g++",
    ("Darwin", "x86_64"): "x86_64-apple-darwin13.4.0-clang++",
    ("Darwin", "arm64"): "arm64-apple-darwin20.0.0-clang++",
}
# Flags meant for other builds (-march=native, say) make models crash against CmdStan's prebuilt parts.
_FOREIGN_FLAGS = ("CXXFLAGS", "CPPFLAGS", "CFLAGS", "LDFLAGS", "MAKEFLAGS", "STAN_THREADS", "STANCFLAGS")


@dataclass(frozen=True)
class CmdStan:
    home: Path

    @property
    def version(self) -> str:
        makefile = self.home / "makefile"
        match = re.search(r"CMDSTAN_VERSION\s*:=\s*(\S+)", makefile.read_text("utf-8") if makefile.is_file() else "")
        return match[1] if match else ""

    @property
    def conda_compiler(self) -> str | None:
        """Set if this CmdStan came from conda-forge, whose libraries need the compiler that came with them."""
        name = COMPILERS.get((platform.system(), platform.machine()))
        return name if name and (self.home.parent / name).exists() else None

    @property
    def environment(self) -> dict[str, str]:
        environment = {key: value for key, value in os.environ.items() if key not in _FOREIGN_FLAGS}
        if self.conda_compiler:
            environment["PATH"] = os.pathsep.join([str(self.home.parent), environment.get("PATH", ""), os.defpath])
        return environment

    def make_command(self) -> list[str]:
        if not self.conda_compiler:
            return [os.environ.get("MAKE", "make")]
        # Relative paths, because make cannot quote a space.
        return ["make", f"CXX={self.conda_compiler}", "TBB_INC=../../include", "TBB_LIB=../../lib", "LDFLAGS_TBB="]

    def fault(self) -> str | None:
        """What keeps this CmdStan from building, with one fix."""
        fix = "Unset CMDSTAN to let pyinfer install its own"
        if not self.version:
            return f"{self.home} is not a CmdStan folder: it has no CmdStan makefile. {fix}"
        if tuple(map(int, re.findall(r"\d+", self.version)[:2])) < OLDEST_VERSION:
            return f"CmdStan {self.version} at {self.home} is older than {OLDEST_VERSION[0]}.{OLDEST_VERSION[1]}. {fix}"
        if not os.access(self.home / "bin" / "stanc", os.X_OK):
            return f"CmdStan at {self.home} has not been built: bin/stanc is missing. {fix}"
        compiler = self.conda_compiler or os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")
        for tool in self.make_command()[0], compiler.split()[0]:
            if not shutil.which(tool, path=self.environment.get("PATH", "")):
                return f"CmdStan at {self.home} needs {tool}, which is not on PATH. {fix}, with a compiler"
        return None


def own_prefix() -> Path:
    return cache_folder() / f"cmdstan-{VERSION}"


def find_cmdstan() -> CmdStan | None:
    """The user's CMDSTAN if it is set, or else our own if it is completely installed."""
    if home := os.environ.get("CMDSTAN"):
        return CmdStan(Path(home).expanduser().absolute())
    return CmdStan(own_prefix() / "bin" / "cmdstan") if (own_prefix() / "installed").exists() else None


def require_cmdstan() -> CmdStan:
    cmdstan = find_cmdstan() or _install()
    if fault := cmdstan.fault():
        raise SetupError(fault)
    return cmdstan


def _install() -> CmdStan:
    prefix = own_prefix()
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "installed").exists():
            size = "about 210 MB to download, 1.1 GB on disk"
            print(f"Installing CmdStan {VERSION} from conda-forge into {prefix} ({size})", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            installer = Path(__file__).with_name("installer.py")
            with TemporaryDirectory(dir=prefix.parent) as downloads:
                command = [sys.executable, "-P", str(installer), f"cmdstan={VERSION}", str(prefix), downloads]
                done = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if done.returncode:
                cause = (done.stderr.strip().splitlines() or ["no message"])[-1]
                raise SetupError(
                    f"CmdStan could not be installed from conda-forge ({cause}). Check the network, or set "
                    "CMDSTAN to a CmdStan of your own. `fit`, `validate` and `agree` work without it"
                )
            for specs in prefix.glob("lib/gcc/*/*/specs"):  # gcc splits its built-in rpath at spaces
                text = specs.read_text("utf-8").replace(str(prefix), str(prefix).replace(" ", "\\ "))
                specs.unlink()
                specs.write_text(text, "utf-8")
            (prefix / "installed").touch()
    return CmdStan(prefix / "bin" / "cmdstan")


def build(code: str) -> tuple[Path, float]:
    """The executable for a self-contained program, and the seconds that its build took."""
    cmdstan = require_cmdstan()
    key = hashlib.sha256(f"{code}{cmdstan.home}{cmdstan.version}{cmdstan.make_command()}".encode()).hexdigest()
    folder = cache_folder() / "models" / key[:20]
    folder.mkdir(parents=True, exist_ok=True)
    executable, marker = folder / "model", folder / "seconds"
    with FileLock(folder / "lock"):
        if not (executable.exists() and marker.exists()):
            print("Building a Stan program (about 30 s, once)", file=sys.stderr)
            start = time.perf_counter()
            _make(cmdstan, code, folder)
            (folder / "seconds.partial").write_text(f"{time.perf_counter() - start:.1f}")
            (folder / "seconds.partial").replace(marker)
    return executable, float(marker.read_text())


def describe_program(code: str) -> dict[str, Any]:
    """What `stanc --info` says of a program: its variables by block, and the functions that it calls."""
    with TemporaryDirectory() as folder:
        (source := Path(folder) / "model.stan").write_text(code, "utf-8")
        done = subprocess.run([require_cmdstan().home / "bin" / "stanc", "--info", source], capture_output=True)
    if done.returncode:
        raise InputError(f"Stan cannot compile the program:\n{done.stderr.decode(errors='replace')}")
    return json.loads(done.stdout)


def _make(cmdstan: CmdStan, code: str, folder: Path) -> None:
    # make needs a target path without spaces: a relative one if that has none, or else the system's own.
    has_space = " " in os.path.relpath(folder.resolve(), cmdstan.home.resolve())
    with TemporaryDirectory(dir="/tmp" if has_space else folder) as scratch:
        source = Path(scratch).resolve() / "model.stan"
        source.write_text(code, "utf-8")
        target = source.with_suffix("") if has_space else os.path.relpath(source, cmdstan.home.resolve())[:-5]
        done = subprocess.run(
            [*cmdstan.make_command(), str(target)],
            cwd=cmdstan.home,
            env=cmdstan.environment,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            output = "\n".join(line[:300] for line in done.stderr.strip().splitlines()[-15:])
            describe_program(code)  # which raises if the fault is the program's
            raise SetupError(f"CmdStan at {cmdstan.home} failed to build; run `pyinfer doctor`.\n{output}")
        shutil.move(source.with_suffix(""), folder / "model")


def build_all(codes: list[str]) -> None:
    if codes:
        require_cmdstan()
    builders = ThreadPoolExecutor(min(4, cpu_count()))  # each compiler takes about 2 GB
    try:
        list(builders.map(build, dict.fromkeys(codes)))
    finally:
        builders.shutdown(wait=False, cancel_futures=True)
