"""The pictures of a finding's evidence, read back from their SVG."""

import math
import re
from xml.etree import ElementTree

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from moe_inspector.findings import new_finding
from moe_inspector.findings.exhibits import Blocks, Matches, Series
from moe_inspector.render.base.html import fragment
from moe_inspector.render.base.palette import POSITIVE


def drawn(exhibit):
    return ElementTree.fromstring(
        fragment("evidence", finding=replace(new_finding("error", [], "Wrong."), exhibit=exhibit))
    )


def cells(svg):
    """Each coloured cell's share of the colour scale, or NaN."""
    found = {}
    for path in svg.find("g"):
        shade = float(path.get("stroke-opacity", "nan")) * (1 if path.get("stroke") == POSITIVE else -1)
        for x, y, length in re.findall(r"M(\d+) (\d+)h(\d+)", path.get("d")):
            found |= {(int(y), int(x) + step): shade for step in range(int(length))}
    return found


def plots(exhibit):
    return {svg.get("aria-label"): svg for svg in drawn(exhibit).iterfind(".//svg[@role]")}


def test_blocks_share_one_scale_and_name_their_rows_and_columns():
    shown = plots(Blocks("", ("stored", "original"), (((2, -2), (0, math.nan)), ((1, -1), (0, 1))), 64, 96))
    stored = cells(shown["stored"])
    assert math.isnan(stored.pop((1, 1)))
    assert stored == {(0, 0): 1, (0, 1): -1}
    assert cells(shown["original"]) == {(0, 0): 0.5, (0, 1): -0.5, (1, 1): 0.5}
    assert [text.text for text in shown["stored"].iter("text")] == [
        "96",
        "97",
        "column",
        "largest 2",
        "64",
        "65",
        "row",
    ]


def test_huge_values_leave_the_original_visible_and_a_tiny_difference_is_magnified():
    original = ((1.0, -1.0),)
    assert set(cells(plots(Blocks("", ("a", "b"), (((1e9, -1e9),), original)))["b"])) == {(0, 0), (0, 1)}
    *_, (title, difference) = plots(Blocks("", ("a", "b"), (((1.0, -1 + 2**-9),), original))).items()
    assert (title.endswith("512"), cells(difference)) == (True, {(0, 1): 1})


def test_matches_show_which_expert_is_which():
    [svg] = plots(Matches("", "stored", "original", "cosine", ((0, 1, 0), (1, 0, 0), (0, 0, 1)), (0, 1, 70))).values()
    assert cells(svg) == {(0, 1): 1, (1, 0): 1, (2, 2): 1}
    assert [text.text for text in svg.iter("text")] == ["0", "1", "70", "original", "0", "1", "70", "stored"]


def test_a_series_marks_the_odd_place_by_shape_and_puts_it_on_its_tick():
    [svg] = plots(Series("", "layer", "size", (3, 4, 5), (0.01, 100, 0.01), (4,), is_logarithmic=True)).values()
    points = {path.findtext("title"): path for path in svg.iterfind("path[title]")}
    odd, usual, other = points["layer 4: 100"], points["layer 3: 0.01"], points["layer 5: 0.01"]
    assert odd.get("d") != usual.get("d") == other.get("d")
    ticks = {text.text: float(text.get("y")) - 4 for text in svg.iterfind("text[@text-anchor='end']")}
    assert [float(each.get("transform")[:-1].split()[1]) for each in (odd, usual)] == [ticks["100"], ticks["0.01"]]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.floats(), max_size=5), st.booleans())
def test_any_numbers_and_any_words_give_a_sound_picture(values, is_logarithmic):
    words, row = '"><script>', tuple(values)
    for exhibit in (
        Blocks(words, (words, words), ((row, row), (row[::-1], row))),
        Matches(words, words, words, words, (row,) * len(row)),
        Series(words, words, words, tuple(range(len(row))), row, (0,), is_logarithmic),
    ):
        page = drawn(exhibit)
        assert (page.findtext(".//figcaption"), page.find(".//script")) == (words, None)
        assert (page.find(".//svg") is not None) == bool(values)
        assert not any(re.search("nan|inf", value) for each in page.iter() for value in each.attrib.values())
