import math
import re
import subprocess
import sys
from decimal import Decimal
from itertools import pairwise

import ml_dtypes
import numpy as np
import pytest
import torch

import moe_inspector as mi
from moe_inspector.kernels.quantized import Quantized
from moe_inspector.model.scheme import BF16
from moe_inspector.render.figures.number import number_line
from moe_inspector.render.studies.block import block_bytes
from moe_inspector.render.studies.number import bits_view, spell, spell_briefly
from moe_inspector.studies.block import TARGETS, LoadedMatrix, cut_block, load_matrix, study_block
from moe_inspector.studies.number import finite_values, parse_number, round_number
from moe_inspector.weights.synthetic import gaussian

JUDGES = {
    "fp4_e2m1": ml_dtypes.float4_e2m1fn,
    "fp8_e4m3": ml_dtypes.float8_e4m3fn,
    "fp8_e5m2": ml_dtypes.float8_e5m2,
    "bf16": ml_dtypes.bfloat16,
}


@pytest.mark.parametrize("element", JUDGES)
def test_values_round_as_in_ml_dtypes(element):
    pairs = list(pairwise(finite_values(element)))
    for low, high in pairs[:: len(pairs) // 500 * 2 + 1]:
        for share in (0.25, 0.5, 0.75):
            typed = low + share * (high - low)
            rounding = round_number(element, typed)
            assert rounding.code == int.from_bytes(np.float32(typed).astype(JUDGES[element]).tobytes(), "little")
            assert (rounding.below, rounding.above, rounding.outcome == "tie") == (low, high, share == 0.5)


@pytest.mark.parametrize(
    ("element", "text", "value", "outcome"),
    [
        ("fp4_e2m1", "3/2", 1.5, "exact"),
        ("fp4_e2m1", "0.1", 0, "underflow"),
        ("fp8_e4m3", "-inf", -448, "saturated"),
        ("fp8_e5m2", "1e99", 57344, "saturated"),
        ("bf16", "3.4e38", math.inf, "overflow"),
        ("e8m0", "1.1", 2, "up"),
        ("e8m0", "1e-60", 2.0**-127, "saturated"),
    ],
)
def test_the_edges_of_a_format(element, text, value, outcome):
    rounding = round_number(element, parse_number(text))
    assert (rounding.value, rounding.outcome) == (value, outcome)


@pytest.mark.parametrize(("text", "words"), [("x", "not a number"), ("1/0", "not a"), ("nan", "NaN"), ("0", "above 0")])
def test_what_cannot_be_rounded_is_refused(text, words):
    with pytest.raises(mi.Error, match=words):
        round_number("e8m0", parse_number(text))


@pytest.mark.parametrize(
    ("element", "code", "words", "marked"),
    [
        ("fp4_e2m1", 0b1001, "(0 + 1/2) = -0.5 Subnormal", [-0.5]),
        ("fp8_e4m3", 0x7E, "(1 + 6/8) = 448 A normal", [448]),
        ("fp8_e4m3", 0x7F, "= NaN NaN, not a number", []),
        ("fp8_e5m2", 0xFC, "= -∞ Infinity", []),
        ("e8m0", 0, "127 = 5.877471754111438e-39 Only an exponent", [2.0**-127]),
        ("bf16", 0x8000, "= -0 Zero", [0]),
    ],
)
def test_a_code_is_said_in_words_and_marked_on_the_line(element, code, words, marked):
    assert words in " ".join(re.sub("<[^>]*>", "", bits_view(element, code)).split())
    assert list(next(number_line(element, code).select_traces({"name": "these bits"})).x) == marked


@pytest.fixture
def matrix():
    values = gaussian((300, 272), "bits").bfloat16()
    values[140, 130], values[5, 5] = 9, 20
    peaks = torch.stack([band.abs().max() for band in values.float().split(128)])
    return LoadedMatrix(None, True, Quantized(scheme=BF16, shape=(300, 272), codes=values), peaks)


@pytest.mark.parametrize("outlier", [None, 3, 1000])
@pytest.mark.parametrize(("row", "index"), [(150, 5), (5, 0), (299, 8)])
def test_a_block_gets_the_codes_that_it_would_get_in_the_whole_matrix(matrix, row, index, outlier):
    block = cut_block(matrix, row, index)
    study, whole = study_block(block, outlier=outlier, position=5), matrix.source.dequantize()
    whole[row, block.columns] = torch.tensor(study.values)
    for target, conversion in zip(TARGETS, study.conversions, strict=True):
        expected = mi.requantize(whole, to=target, backend="reference").quantized
        assert conversion.encoded.codes == expected.unpacked_codes()[row, block.columns].tolist()
        assert conversion.encoded.values == expected.dequantize()[row, block.columns].tolist()


def test_an_outlier_costs_its_neighbours_by_format(matrix):
    mxfp4, nvfp4, fp8, int4 = study_block(cut_block(matrix, 150, 1), outlier=64).conversions
    assert (mxfp4.error, mxfp4.zeroed, int4.zeroed, nvfp4.zeroed // 15) == (1, 31, 31, 1)
    assert fp8.error < 0.05 < mxfp4.error_before < 0.2 < nvfp4.error < 0.9


def test_a_block_outside_the_matrix_is_refused(matrix):
    with pytest.raises(mi.Error, match="no block 9 in row 0"):
        cut_block(matrix, 0, 9)


def test_an_inspector_is_built_without_torch():
    code = """
import sys, moe_inspector_widgets as widgets
inspector = widgets.Inspector()
inspector.wait()
assert inspector.report is not None  # A widget shows its errors, and raises none.
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_stored_number_is_spelled_exactly_or_marked_as_rounded():
    assert Decimal(spell(2**-16)) == Decimal(2) ** -16
    assert [spell_briefly(each) for each in (2**-7, -1.5 * 2**-7, 1 / 3)] == ["0.0078125", "-0.01171875", "≈0.3333"]
    checkpoint = mi.open("sample:tiny-moe-nonsense")
    block = cut_block(load_matrix(checkpoint, checkpoint.expert(1, 0, "down")), 0, 0)
    [scale] = block.stored.scales
    assert f"2^{math.log2(scale):.0f} = {Decimal(scale)}<" in block_bytes(study_block(block))
