"""`doctor`: where we look for CmdStan, what is there, and the one thing to do next."""

import os
import platform

from compare.backends.stan.program import STAN, read_program
from compare.backends.stan.toolchain import COMPILERS, build, find_cmdstan, own_prefix
from pyinfer.errors import PyinferError
from pyinfer.paths import cache_folder


def doctor(arguments: list[str]) -> int:
    cache, cmdstan = cache_folder(), find_cmdstan()
    is_writable = os.access(next(folder for folder in (cache, *cache.parents) if folder.exists()), os.W_OK)
    print(f"Platform: {platform.system()} {platform.machine()}, Python {platform.python_version()}")
    print(f"Cache: {cache}{'' if is_writable else ' (not writable)'}")
    print(f"Looked first at the CMDSTAN variable: {os.environ.get('CMDSTAN') or 'not set'}")
    if not os.environ.get("CMDSTAN"):
        print(f"Looked next at {own_prefix()}: {'installed' if cmdstan else 'not installed'}")
    print("fit, validate, agree, calibrate and render need no CmdStan.")

    if not is_writable:
        return _fix("set PYINFER_CACHE to a folder that you can write to")
    if cmdstan is None:
        if (platform.system(), platform.machine()) not in COMPILERS:
            return _fix("conda-forge's CmdStan is not set up for this platform; build CmdStan and set CMDSTAN to it")
        print(
            "Next: run `pyinfer report`. It installs CmdStan and a compiler from conda-forge, so it needs the network;"
        )
        print("without one, set CMDSTAN to a CmdStan of your own (2.37 or newer).")
        return 0
    if fault := cmdstan.fault():
        return _fix(fault)
    print(f"CmdStan {cmdstan.version} at {cmdstan.home}, with {cmdstan.conda_compiler or 'the system compiler'}")
    try:
        build(read_program(STAN / "gaussian.stan"))
    except PyinferError as error:
        print(error)
        return _fix(
            "unset CMDSTAN to let pyinfer install its own" if os.environ.get("CMDSTAN") else f"delete {own_prefix()}"
        )
    print("A test program builds. Nothing to fix.")
    return 0


def _fix(advice: str) -> int:
    print(f"Fix: {advice}.")
    return 2
