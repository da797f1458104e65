"""What a page is made of. All text here is plain, and is escaped by the template."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import matplotlib
from matplotlib.figure import Figure

from genlearn.core import progress
from genlearn.core.messages import Display

# The browser sets the text, and so has fonts for every script. The salt makes pages repeatable.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "genlearn"}
_PIXELS_AN_INCH = 90


@dataclass(frozen=True)
class Picture:
    """A figure as a data address, with its width in pixels."""

    source: str
    width: int
    description: str
    caption: str

    @classmethod
    def of(cls, figure: Figure, description: str, caption: str = "") -> Self:
        image = io.BytesIO()
        with matplotlib.rc_context(_SVG), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure.savefig(image, format="svg", metadata={"Date": None})
        source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
        return cls(source, round(figure.get_figwidth() * _PIXELS_AN_INCH), description, caption)


@dataclass(frozen=True)
class Gallery:
    pictures: Sequence[Picture]

    @classmethod
    def of(cls, draw: Callable[[Any], Picture], subjects: Sequence[Any]) -> Self:
        """A picture of each subject. Dozens take seconds, so it shows how far it is."""
        return cls(progress.collected("Drawing plots", map(draw, subjects), len(subjects)))


class Score(NamedTuple):
    name: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Scores:
    scores: Sequence[Score]


@dataclass(frozen=True)
class Caution:
    """A paragraph that the reader must not miss."""

    text: str


@dataclass(frozen=True)
class Points:
    points: Sequence[str]


Content = str | Caution | Points | Scores | Gallery | Display


class Section(NamedTuple):
    title: str
    parts: Sequence[Content]


class Page(NamedTuple):
    title: str
    lead: str
    sections: Sequence[Section]


def amount(weight: float) -> str:
    """A number of rows, which weights may make fractional."""
    return f"{weight:,.0f}" if weight % 1 == 0 or abs(weight) >= 1000 else f"{weight:.4g}"


def cautions(warnings: list[Warning]) -> list[Caution]:
    """Each distinct warning, since a page's reader sees no terminal."""
    return list(map(Caution, dict.fromkeys(map(str, warnings))))
