"""A layered drawing of related tables, with an arrow from each child to its parent."""

from collections.abc import Collection, Mapping

import numpy as np
from matplotlib.figure import Figure

from genlearn.core.plotting import COLOURS, INK, MUTED, new_figure, short
from genlearn.table.keys import Keys

_WIDTH, _HEIGHT = 2.3, 1.35


def _places(keys: Keys, names: Collection[str]) -> dict[str, tuple[float, float]]:
    """A table lies below its parents, as near to their middle as its neighbours allow."""
    places: dict[str, tuple[float, float]] = {}
    parents = {name: {key.parent for key in keys.parents_of(name)} - {name} for name in names}
    while waiting := [name for name in names if name not in places]:
        # Along a cycle, no table has all its parents above it.
        layer = [name for name in waiting if parents[name] <= places.keys()] or waiting[:1]
        layer.sort(key=lambda x: np.mean([places[p][0] for p in parents[x] if p in places] or [0]))
        y = min((y for _, y in places.values()), default=1) - 1
        places |= {name: (at - (len(layer) - 1) / 2, y) for at, name in enumerate(layer)}
    return places


def schema_figure(
    keys: Keys, rows: Mapping[str, tuple[int, int]], broken: Collection[str]
) -> Figure:
    """`rows` has each table's real and other size. The keys `broken` are dashed."""
    places = _places(keys, rows)
    half, depth = np.abs(np.array(list(places.values()))).max(axis=0) + 0.5
    figure = new_figure((max(2 * half * _WIDTH, 4.0), (depth + 0.5) * _HEIGHT))
    axes = figure.subplots()
    axes.set(xlim=(-half, half), ylim=(-depth, 0.5))
    axes.set_axis_off()
    box = {"boxstyle": "round,pad=0.45", "facecolor": "white", "edgecolor": COLOURS[0]}
    style = {"ha": "center", "va": "center", "fontsize": 9, "color": INK, "parse_math": False}
    boxes = {}
    for name, (x, y) in places.items():
        lines = [short(name, 26), "{:,} real, {:,} other".format(*rows[name])]
        loops = (key for key in keys.parents_of(name) if key.parent == name)
        lines += [f"refers to itself by {short(', '.join(key.columns))}" for key in loops]
        boxes[name] = axes.text(x, y, "\n".join(lines), style, bbox=box, zorder=3).get_bbox_patch()
    for key in (key for key in keys.foreign if key.table != key.parent):
        start, end = np.array(places[key.table]), np.array(places[key.parent])
        # An arrow that spans layers bends around the tables between.
        bend, is_broken = 0.25 * (abs(end[1] - start[1]) != 1), str(key) in broken
        arrow = {"arrowstyle": "-|>", "connectionstyle": f"arc3,rad={bend}"}
        arrow |= {"color": COLOURS[1] if is_broken else MUTED, "ls": "--" if is_broken else "-"}
        ends = {"patchA": boxes[key.table], "patchB": boxes[key.parent]}
        axes.annotate("", tuple(end), tuple(start), arrowprops={**arrow, **ends}, zorder=4)
    return figure
