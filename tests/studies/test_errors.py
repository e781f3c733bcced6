"""The error of one matrix: in one unit for every format, and the same as a sweep's."""

import math

import numpy as np
import pytest
import torch

import moe_inspector as mi
from moe_inspector.model import MXFP4
from moe_inspector.render.figures.base import log_ticks
from moe_inspector.render.figures.errors import error_histogram, error_tails
from moe_inspector.render.figures.requant import codes_figure
from moe_inspector.render.studies.requant import requant_tiles
from moe_inspector.studies.originals import read_original
from moe_inspector.studies.requant import study_requant
from moe_inspector.studies.requant_views import look_closely
from tests.builders import LINEARS, moe, quark
from tests.faults import edit

MODEL, NAME = moe(layers=2, experts=2, hidden=256, width=136), "model.layers.1.mlp.experts.1.up_proj"


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return mi.open(MODEL.write(tmp_path_factory.mktemp("plain"), seeded=True))


def studied(checkpoint, name=NAME, **options):
    return study_requant(checkpoint, checkpoint.modules[name], backend="reference", **options)


def test_every_format_is_counted_as_numpy_counts_it_in_the_same_bins(plain, monkeypatch):
    monkeypatch.setattr("moe_inspector.studies.histogram._WEIGHTS_AT_ONCE", 50 * 256)
    study, values = studied(plain, overlay="all formats"), MODEL.values(NAME).astype(np.float64)
    assert len(study.versions) == 5
    edges, beyond = study.histogram.shares_beyond()
    for version, counts, shares in zip(study.versions, study.histogram.counts, beyond, strict=True):
        new = mi.requantize(torch.from_numpy(values).float(), to=version.matrix.scheme.name, backend="reference")
        errors = (new.quantized.dequantize().numpy() - values) / np.sqrt(np.mean(values**2))
        assert counts.tolist() == np.histogram(errors, study.histogram.edges.numpy())[0].tolist()
        assert shares.tolist() == pytest.approx([np.mean(np.abs(errors) >= edge) for edge in edges.tolist()])
        assert version.figures.sqnr_db == pytest.approx(-10 * np.log10(np.mean(errors**2)), abs=1e-4)


def test_nvfp4_is_drawn_narrower_than_mxfp4_alone_and_overlaid(plain):
    def width(curve):
        return math.sqrt(sum(share * x**2 for x, share in zip(curve.x, curve.y, strict=True)))

    alone = [error_histogram(studied(plain, to=to)) for to in ("mxfp4", "nvfp4")]
    assert alone[0].layout.xaxis.range == alone[1].layout.xaxis.range
    study = studied(plain, overlay="4-bit formats")
    overlaid = error_histogram(study).data
    assert [curve.y for curve in overlaid[:2]] == [figure.data[0].y for figure in alone]
    bars = error_histogram(study).layout.shapes
    assert [bar.x1 for bar in bars] == pytest.approx([each.figures.relative_error for each in study.versions])
    mxfp4, nvfp4, _ = error_tails(study).data
    assert sum(filter(None, nvfp4.y)) < 0.9 * sum(filter(None, mxfp4.y))
    assert width(overlaid[1]) < 0.9 * width(overlaid[0])
    for curve, version in zip(overlaid, study.versions, strict=True):
        assert width(curve) == pytest.approx(version.figures.relative_error, rel=0.01)


def test_curves_differ_by_more_than_colour_and_those_that_coincide_are_one(plain):
    curves = error_histogram(studied(plain, overlay="all recipes")).data
    assert [curve.name.partition(":")[0] for curve in curves] == ["quark = sglang-rocm", "ocp", "sglang-cuda"]
    assert len({curve.yaxis for curve in curves}) == 3
    curves = error_histogram(studied(plain, to="int4-g32", overlay="all formats")).data
    assert len({curve.line.dash for curve in curves}) == len({curve.marker.symbol for curve in curves}) == 6


def test_recipes_are_counted_away_from_zero_so_that_shrinking_shows(plain):
    study, values = studied(plain, overlay="all recipes"), MODEL.values(NAME).astype(np.float64)
    for version, counts in zip(study.versions, study.histogram.counts, strict=True):
        growth = (np.abs(version.matrix.dequantize().numpy()) - np.abs(values)) / np.sqrt(np.mean(values**2))
        assert counts.tolist() == np.histogram(growth, study.histogram.edges.numpy())[0].tolist()
    assert "away from zero" in error_histogram(study).layout.xaxis.title.text


@pytest.mark.parametrize("values", [[3, 4], [1], [0.02, 700], [1e-8, 0.3], [2.0**-127, 2.0**127], [0, None, math.inf]])
def test_a_log_axis_holds_its_values_and_writes_each_tick_in_full(values):
    ticks = log_ticks(values, most=4)
    low, high = (10**end for end in ticks["range"])
    assert all(low < value < high for value in values if value and value < math.inf)
    assert 2 <= sum(low < tick < high for tick in ticks["tickvals"]) <= 5
    assert [float(text.replace(",", "")) for text in ticks["ticktext"]] == pytest.approx(ticks["tickvals"])


@pytest.mark.parametrize(("ours", "theirs"), [("per-expert", "stacked"), ("stacked", "per-expert"), ("stacked",) * 2])
def test_against_an_original_each_matrix_has_the_figures_of_its_row_in_a_sweep(tmp_path, ours, theirs):
    export = moe(layout=ours, layers=2, experts=2).store(LINEARS, MXFP4).declare(quark(MXFP4))
    checkpoint = mi.open(export.write(tmp_path / "export", seeded=True))
    original = mi.open(moe(layout=theirs, layers=2, experts=2).write(tmp_path / "original", seeded=True))
    rows = [row for row in mi.sweep(checkpoint, against=original).rows if row.layer == 1]
    assert len(rows) > 10
    for row in rows:
        is_routed = row.role == "routed"
        module = checkpoint.expert(1, row.expert, row.projection) if is_routed else checkpoint.modules[row.name]
        study = study_requant(checkpoint, module, against=original)
        assert (study.subject.figures.sqnr_db, study.subject.figures.gain) == pytest.approx((row.sqnr_db, row.gain))
        assert study.histogram.counts.sum() == row.weights
    assert "far below the 19 dB that mxfp4 should give" in requant_tiles(study)
    half = checkpoint.expert(1, 1, "up")
    expected = mi.read(original, original.expert(1, 1, "up")).dequantize()
    assert torch.equal(read_original(checkpoint, half, original).dequantize(), expected)


def test_an_original_that_lacks_the_matrix_or_its_shape_is_named(plain, tmp_path):
    for folder, model, words in (("a", MODEL.without(NAME), "no counterpart"), ("b", moe(), "does not fit")):
        with pytest.raises(mi.Error, match=words):
            studied(plain, against=mi.open(model.write(tmp_path / folder)))


def test_a_format_requantized_to_itself_says_what_that_means(tmp_path):
    export = mi.open(MODEL.store(NAME, MXFP4).write(tmp_path, seeded=True))
    study = studied(export)
    assert "unchanged" in error_histogram(study, log=True).data[0].name
    tiles = requant_tiles(study)
    assert ("inf" in tiles, "measure against the original" in tiles) == (False, True)


def test_what_is_not_finite_is_left_out_and_a_plain_matrix_has_no_codes(plain, tmp_path):
    folder = edit(MODEL.write(tmp_path, seeded=True), lambda tensors: tensors[f"{NAME}.weight"][0, :3].fill_(math.nan))
    study = studied(mi.open(folder), against=plain)
    assert study.histogram.counts.sum() == 136 * 256 - 3
    assert "3 weights are left out" in requant_tiles(study)
    assert codes_figure(study, look_closely(study.baseline, study.subject.matrix)) is None
