"""Every mark can be seen on every scheme's colour, by WCAG's measure of contrast."""

import pytest

from moe_inspector.render.base import palette
from moe_inspector.render.figures import maps

COLOURS = [*palette._BY_NAME.values(), *palette._BY_BITS.values()]


def contrast(*colours):
    def luminance(colour):
        levels = [level / 255 for level in bytes.fromhex(colour[1:])]
        linear = [level / 12.92 if level <= 0.04045 else ((level + 0.055) / 1.055) ** 2.4 for level in levels]
        return sum(weight * level for weight, level in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    darker, lighter = sorted(map(luminance, colours))
    return (lighter + 0.05) / (darker + 0.05)


@pytest.mark.parametrize("marker", [*maps._MARKERS.values(), maps._CHANGED], ids=lambda marker: marker["symbol"])
def test_a_mark_stands_out_from_its_own_edge_and_one_of_them_from_the_cell(marker):
    fill, edge = marker["color"], marker["line"]["color"]
    assert contrast(fill, edge) >= 4.5
    assert [colour for colour in COLOURS if max(contrast(fill, colour), contrast(edge, colour)) < 2.2] == []


def test_a_banks_number_can_be_read():
    assert [colour for colour in COLOURS if contrast(palette.ink_on(colour), colour) < 4] == []
