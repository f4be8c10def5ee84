"""Where bundled files and caches live."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("PYINFER_CACHE") or user_cache_path("pyinfer")).absolute()


# A wheel holds the folder inside the package; a checkout holds it beside it.
_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "data").is_dir() else _PACKAGE.parent
DATA = _ROOT / "data"
