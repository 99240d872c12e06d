"""Draws time tiles as SVG."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

_WIDTH, _HEIGHT, _MARGIN = 560, 150, 30
_COLOURS = ("#4477aa", "#66ccee", "#ee6677", "#ffaabb")


@dataclass(frozen=True)
class Picture:
    """The tiles of one loop, along one axis."""

    title: str
    size: int
    depth: int
    skew: int  # how far a tile moves back with each step or, if tiles overlap, narrows on each side
    overlaps: bool = False


def draw(pictures: Sequence[Picture]) -> str:
    pitch = _HEIGHT + 2 * _MARGIN
    panels = "".join(
        f'<g transform="translate({_MARGIN},{_MARGIN + place * pitch})">{_panel(picture)}</g>'
        for place, picture in enumerate(pictures)
    )
    size = f'width="{_WIDTH + 2 * _MARGIN}" height="{pitch * len(pictures)}"'
    background = '<rect width="100%" height="100%" fill="white"/>'
    font = 'font-family="sans-serif" font-size="12"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>{background}{panels}</svg>'


def _panel(picture: Picture) -> str:
    """Two time tiles, with space across and time upwards."""
    lean = picture.depth * picture.skew
    size = max(picture.size, lean / 40)  # narrower ones could not be seen
    span = max(8 * size, 2.5 * lean)
    tiles = []
    for slab in range(2):
        bottom, top = _HEIGHT * (2 - slab) / 2, _HEIGHT * (1 - slab) / 2
        for tile in range(int((span + lean) / size) + 1):
            left, right = tile * size, (tile + 1) * size
            corners = ((left, bottom), (right, bottom), (right - lean, top), (left - lean, top))
            if picture.overlaps:
                corners = ((left - lean, bottom), (right + lean, bottom), (right, top), (left, top))
            points = " ".join(f"{x * _WIDTH / span:.1f},{y:.1f}" for x, y in corners)
            tiles.append(f'<polygon points="{points}" fill="{_COLOURS[2 * slab + tile % 2]}" opacity="0.8"/>')
    title = f"{picture.title}: each tile takes {picture.size} points through {picture.depth} steps"
    return (
        f'<text y="-8">{escape(title)}</text><svg width="{_WIDTH}" height="{_HEIGHT}">{"".join(tiles)}</svg>'
        f'<text y="{_HEIGHT + 16}">space &#8594;</text>'
        f'<text transform="translate(-8,{_HEIGHT}) rotate(-90)">time &#8594;</text>'
    )
