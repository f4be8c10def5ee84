"""Where bundled files and caches live."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("PYINFER_CACHE") or user_cache_path("pyinfer")).absolute()


def bundled_folder(package_file: str, name: str) -> Path:
    """A wheel holds the folder inside the package; a checkout holds it beside the package."""
    package = Path(package_file).parent
    return package / name if (package / name).is_dir() else package.parent / name


DATA = bundled_folder(__file__, "data")
