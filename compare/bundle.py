"""The output folder. Files are staged and then renamed, so a kill or a full disk leaves each bundle whole."""

import hashlib
import io
import json
import os
import re
import shutil
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from compare.results import FORMAT, Results, plain, read_as
from pyinfer.errors import InputError
from pyinfer.readers.cells import fingerprint
from pyinfer.run import Run

RESULTS, PAGE, UNFINISHED, EARLIER = "results.json", "report.html", "unfinished", "earlier"
_STAGED = ".*.pyinfer-partial"
_DRAWS_FOLDER = re.compile(r"run-[0-9a-f]{12}")


def write_files(files: Mapping[Path, bytes]) -> None:
    """All are written in full before the first takes its place, in the order given."""
    staged = {path: path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.pyinfer-partial") for path in files}
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with staged[path].open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, temporary in staged.items():
            temporary.replace(path)
    finally:
        for temporary in staged.values():
            temporary.unlink(missing_ok=True)


def as_json(value: Any) -> bytes:
    return json.dumps(plain(value), allow_nan=False, indent=1).encode()


def write_json(path: Path, value: Any) -> None:
    write_files({path: as_json(value)})


def signature(name: str) -> str:
    """Stands near the top of each page and figure, so that we never replace or remove a file that is not ours."""
    return f"written by pyinfer as {name}"


def is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return signature(path.name).encode() in file.read(1000)


def safe_name(name: str) -> str:
    cleaned = re.sub(r"[^A-Za-z0-9_-]+", "_", name)[-60:]
    return name if cleaned == name else f"{cleaned}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def read_results(folder: Path) -> Results:
    path = folder / RESULTS
    if not path.is_file():
        raise InputError(f"{folder} holds no {RESULTS}")
    try:
        results = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    if not isinstance(results, dict) or not isinstance(results.get("format"), int):
        raise InputError(f"{path} was not written by pyinfer")
    if results["format"] > FORMAT:
        raise InputError(f"{path} has format {results['format']}, and this pyinfer reads up to {FORMAT}; upgrade it")
    try:
        return read_as(Results, results)
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is damaged: {error}") from error


class Bundle:
    """One run's output. While an earlier bundle stands in the folder, unfinished work goes to `unfinished/`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file; --out needs a folder")
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(folder / ".pyinfer.lock")
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"another pyinfer is writing to {folder}") from None
        for leftover in (path for place in (".", "figures", "cells") for path in folder.glob(f"{place}/{_STAGED}")):
            leftover.unlink()  # of a run that was killed
        has_earlier = (folder / RESULTS).exists()
        self.working = folder / UNFINISHED if has_earlier else folder
        for place in {folder, self.working}:
            try:
                if (place / RESULTS).exists():
                    read_results(place)
                if (place / PAGE).exists() and not is_ours(place / PAGE):
                    raise InputError(f"{place / PAGE} was not written by pyinfer")
            except InputError as error:
                raise InputError(f"{error}. It would be replaced, so move it or choose another --out") from error
        self._draws = Path("draws") / f"run-{uuid.uuid4().hex[:12]}"

    def set_aside(self, unless_among: Mapping[str, Any]) -> list[Path]:
        """Copy to `earlier/` each bundle here that has a problem not in `unless_among`, which holds their sources."""
        copies = []
        for place in {self.folder, self.working}:
            results = read_results(place) if (place / RESULTS).exists() else None
            if results is None or all(unless_among.get(name) == p.source for name, p in results.problems.items()):
                continue
            name = next(iter(results.problems)) if len(results.problems) == 1 else results.kind
            copy = self.folder / EARLIER / f"{safe_name(name)}-{fingerprint(place / RESULTS)[:8]}"
            figures = filter(is_ours, place.glob("figures/*.png"))
            # results.json goes last, so that a copy that was cut short is no bundle.
            for path in [*place.glob("draws/run-*/*/*.nc"), *figures, *place.glob(PAGE), place / RESULTS]:
                (target := copy / path.relative_to(place)).parent.mkdir(parents=True, exist_ok=True)
                target.unlink(missing_ok=True)
                _link_or_copy(str(path), str(target))
            copies.append(copy)
        return copies

    def save_run(self, problem: str, sampler: str, run: Run) -> str:
        """Returns the file's path within the bundle. Nothing refers to it until the next `commit`."""
        relative = self._draws / safe_name(problem) / f"{safe_name(sampler)}.nc"
        write_files({self.working / relative: _as_netcdf(run)})
        return relative.as_posix()

    def commit(self, results: Results, pages: Mapping[str, bytes]) -> None:
        """`pages` are the report and its figures, by their paths within the bundle."""
        place = self.folder if results.complete else self.working
        is_promoted = place != self.working and (self.working / self._draws).exists()
        try:
            if is_promoted:
                shutil.copytree(self.working / self._draws, place / self._draws, copy_function=_link_or_copy)
            publish(place, pages, as_json(results))
        except (OSError, InputError):
            if is_promoted:  # the originals stay in `unfinished/`
                shutil.rmtree(place / self._draws, ignore_errors=True)
            raise
        _remove_draws(place, keep=self._draws.name)
        if results.complete:
            self._remove_unfinished()
            self._lock.release()

    def _remove_unfinished(self) -> None:
        place = self.folder / UNFINISHED
        if self.working == place and place.is_dir():
            (place / RESULTS).unlink(missing_ok=True)
            (place / PAGE).unlink(missing_ok=True)
            publish(place, {})
            _remove_draws(place, keep="")
            for empty in place / "figures", place / "draws", place:
                with suppress(OSError):
                    empty.rmdir()


def _as_netcdf(run: Run) -> bytes:
    """In memory, as HDF5 can crash on a full disk. With checksums, a damaged file is refused and not misread."""
    tree, content = run.to_arviz(), io.BytesIO()
    for values in (values for group in tree.children.values() for values in group.data_vars.values() if values.size):
        values.encoding.update(fletcher32=True, chunksizes=(1, *values.shape[1:]))
    tree.to_netcdf(content, engine="h5netcdf")
    return content.getvalue()


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def publish(folder: Path, pages: Mapping[str, bytes], results: bytes | None = None) -> None:
    files = {folder / name: content for name, content in pages.items()}
    if foreign := [path for path in files if path.exists() and not is_ours(path)]:
        raise InputError(f"{foreign[0]} was not written by pyinfer and would be replaced; move it")
    write_files(files | ({} if results is None else {folder / RESULTS: results}))
    for figure in folder.glob("figures/*.png"):
        if figure not in files and is_ours(figure):
            figure.unlink()


def _remove_draws(folder: Path, keep: str) -> None:
    """Those of earlier runs, and of runs that were killed. Anything else that a user put among them stays."""
    for run in folder.glob("draws/run-*"):
        if run.name != keep and _DRAWS_FOLDER.fullmatch(run.name):
            for path in [*run.glob("*/*.nc"), *run.glob(f"*/{_STAGED}")]:
                path.unlink()
            for empty in [*run.iterdir(), run]:
                with suppress(OSError):
                    empty.rmdir()
