"""Loading what a user names as `file.py:name` or `module:name`."""

import hashlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Container
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from pyinfer.errors import InputError
from pyinfer.readers.cells import check_file


@dataclass(frozen=True)
class UserCode:
    """Carries a file's source, so that it runs as it stands now, and in workers that share no disk."""

    place: str
    name: str
    source: bytes | None

    @classmethod
    def find(cls, spec: str) -> "UserCode":
        place, _, name = spec.rpartition(":")
        if not place or not name.isidentifier():
            raise InputError(f"expected file.py:name or module:name, not {spec!r}")
        if not place.lower().endswith(".py"):
            return cls(place, name, None)
        path = Path(place).expanduser().absolute()
        check_file(path)
        return cls(str(path), name, path.read_bytes())

    @property
    def fingerprint(self) -> str:
        """Covers the file and the modules beside it that it names."""
        if self.source is None:
            path = Path(self._module().__file__ or "")
            source = path.read_bytes() if path.is_file() else b""
        else:
            path, source = Path(self.place), self.source
        beside = [p.read_bytes() for p in sorted(path.parent.glob("*.py")) if p.stem.encode() in source]
        return hashlib.sha256(b"".join([self.name.encode(), source, *beside])).hexdigest()

    def load(self) -> Any:
        module = self._module()
        if not hasattr(module, self.name):
            own = [k for k, v in vars(module).items() if getattr(v, "__module__", None) == module.__name__]
            raise InputError(f"{self.place} has no {self.name!r}; it defines {', '.join(own) or 'no functions'}")
        return getattr(module, self.name)

    def _module(self) -> ModuleType:
        folder = str(Path.cwd() if self.source is None else Path(self.place).parent)
        if folder not in sys.path:
            sys.path.append(folder)
        try:
            if self.source is None:
                return importlib.import_module(self.place)
            name = "pyinfer_user_" + hashlib.sha256(self.place.encode() + self.source).hexdigest()[:16]
            if name not in sys.modules:
                module = sys.modules[name] = ModuleType(name)
                module.__file__ = self.place
                try:
                    exec(compile(self.source, self.place, "exec"), vars(module))
                except BaseException:
                    del sys.modules[name]
                    raise
                cloudpickle.register_pickle_by_value(module)
            return sys.modules[name]
        except (Exception, SystemExit) as error:
            advice = "; name it as package.module:name" * ("relative import" in str(error))
            raise InputError(f"{self.place} could not be imported: {describe(error)}{advice}") from error


def describe(error: BaseException) -> str:
    """An exception in one line, with the last place in the user's own code that it passed through."""
    ours = (str(Path(__file__).parent), str(Path(__file__).parents[1] / "pyinfer"), sys.prefix, sys.base_prefix, "<")
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename.endswith(".py") and not frame.filename.startswith(ours)
    ]
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{where}"


def unused_name(name: str, taken: Container[str]) -> str:
    """Two things that a user gave under one name must not hide each other."""
    return next(option for n in count(1) if (option := name if n == 1 else f"{name} ({n})") not in taken)
