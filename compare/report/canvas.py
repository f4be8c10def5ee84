"""Making a figure and turning it into a PNG."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from compare.bundle import signature

SETTINGS: Any = {
    "text.parse_math": False,  # a name such as "$x" stays text
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "savefig.dpi": 130,
}


class Picture(NamedTuple):
    name: str
    caption: str
    png: bytes


@contextmanager
def styled() -> Iterator[None]:
    import matplotlib  # late, as every problem's file imports this one

    with matplotlib.rc_context(matplotlib.rcParamsDefault | SETTINGS | {"backend": "agg"}):
        yield


def panels(rows: int, columns: int, width: float, height: float, **options: Any) -> tuple[Any, Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def log_axis(axis: Any) -> None:
    """Plain numbers on a log axis, whose own labels need the maths that is switched off."""
    axis.set_major_formatter(lambda value, _: f"{value:,.0f}" if value >= 1 else f"{value:g}")
    axis.set_minor_formatter("")


def finish(figure: Any, name: str, caption: str) -> Picture:
    output = io.BytesIO()
    figure.savefig(output, format="png", metadata={"Software": signature(f"{name}.png")})
    return Picture(name, caption, output.getvalue())
