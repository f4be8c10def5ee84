"""Installs a conda-forge package with all that it needs: `python installer.py SPEC PREFIX DOWNLOADS`."""

import asyncio
import os
import sys
from pathlib import Path


async def install(spec: str, prefix: str, downloads: str) -> None:
    import rattler

    gateway = rattler.Gateway(cache_dir=Path(downloads) / "index")
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [spec], gateway=gateway, virtual_packages=system)
    await rattler.install(records, prefix, cache_dir=Path(downloads) / "packages", show_progress=False)


if __name__ == "__main__":
    # rattler often crashes as the interpreter shuts down, so this runs as a child and skips the shutdown.
    try:
        asyncio.run(install(*sys.argv[1:]))
    except Exception as error:
        print(" ".join(str(error).split()), file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
