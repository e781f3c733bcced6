"""What a click on the maps opens and marks."""

from moe_inspector.model.scheme import BF16
from moe_inspector_widgets import MapPanel
from tests.builders import moe
from tests.widgets.test_repair import HEALTHY


def test_a_click_opens_the_matrix_at_fault_and_sends_no_figure():
    panel = MapPanel(HEALTHY.store("*.layers.2.*.experts.3.up_proj", BF16).open())
    figures = panel._layer_plot.figure, panel._expert_plot.figure
    [(x, y)] = figures[1].layout.meta["rings"]
    panel._click_expert(x, y)
    assert panel._selection.module.name == "model.layers.2.mlp.experts.3.up_proj"
    assert (panel._expert_plot.outlines, panel._layer_plot.outlines) == ([[3, 3, y]], [[2, 2, 3]])
    assert (panel._layer_plot.figure is figures[0], panel._expert_plot.figure is figures[1]) == (True, True)

    panel._click_expert(x - 1, y)
    assert "routed expert 2, layer 2" in panel._detail.html
    assert "mi-marked" not in panel._detail.html


def test_a_missing_expert_is_marked_and_opens_its_finding():
    panel = MapPanel(moe().without("*.layers.2.*.experts.1.*").open())
    [(x, y)] = panel._expert_plot.figure.layout.meta["rings"]
    panel._click_expert(x, y)
    assert (panel._selection.finding.rule, panel._expert_plot.outlines) == ("missing-experts", [[1, 1, y]])
