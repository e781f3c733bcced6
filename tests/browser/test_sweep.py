import pytest

from tests.builders import moe

pytestmark = pytest.mark.browser


def test_a_sweep_waits_for_run_selects_a_matrix_and_saves(lab, tmp_path):
    from tests.browser.screen import Screen, expect

    screen = Screen(lab, moe().write(tmp_path / "model", seeded=True))
    screen.open_tab("Sweep")
    expect(screen(".mi-panel")).to_contain_text("Run reads the weights")
    screen("button:text-is('Run')").click()
    screen.click_cell(".mi-sweep-map", 3, 2)
    expect(screen(".mi-worst .mi-selected")).to_contain_text("layers.2.mlp.experts.3.")

    screen(".widget-text:has(label:text-is('File')) input").fill(str(tmp_path / "sweep.csv"))
    screen("button:text('Save CSV')").click()
    expect(screen(".mi-panel")).to_contain_text("Saved")
    assert len((tmp_path / "sweep.csv").read_text().splitlines()) == 1 + 64

    screen.open_tab("Requant")
    expect(screen(".mi-panel")).to_contain_text("layers.2.mlp.experts.3.")

    screen.choose("or a sample", "mobius-healthy")
    screen.open_tab("Sweep")
    expect(screen(".mi-panel")).to_contain_text("holds no weights")
    expect(screen("button:text-is('Run')")).to_be_disabled()
    expect(screen(".mi-worst tr")).to_have_count(0)
    assert lab.console_errors == []
