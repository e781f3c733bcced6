import pytest

from tests.cli.test_commands import FAULTY, HEALTHY
from tests.diffs.test_diff import HOSTILE

pytestmark = pytest.mark.browser


def test_changed_cells_are_marked_and_a_click_selects(lab, tmp_path):
    from tests.browser.screen import expect

    a, b = HEALTHY.write(tmp_path / "a"), FAULTY.configure(**{HOSTILE: 1}).write(tmp_path / "b")
    code = f"from moe_inspector_widgets import DiffPanel\nDiffPanel({str(a)!r}, {str(b)!r})"
    panel = lab.run(code).locator(".mi-diff").last
    expect(panel).to_contain_text("<script>|`@name\\x1b[31m")
    panel.locator(".scatter .point").first.wait_for()
    marked = panel.locator(".js-plotly-plot").evaluate("plot => plot.data.find(trace => trace.name == 'changed').x")
    assert marked == [1, 2]
    panel.locator(".mi-change:has-text('mxfp4 -> bf16')").click()
    expect(panel.locator(".mi-selected")).to_contain_text("model.layers.{1..2}.self_attn.o_proj")
    expect(panel.locator(".mi-outline")).to_have_count(1)

    refused = lab.run(f"DiffPanel({str(a)!r}, '/no/such/folder')")
    expect(refused).to_contain_text("/no/such/folder does not exist")
    expect(refused).not_to_contain_text("Traceback")
    assert lab.console_errors == []
