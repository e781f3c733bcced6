import pytest

from tests.traceable import DAMAGED, EXPERT, LAYER, damaged, write_model

pytestmark = pytest.mark.browser


def test_a_click_on_the_harmful_layer_leads_to_its_expert_in_the_other_tabs(show, expect, tmp_path):
    original = write_model(tmp_path / "original")
    screen = show(damaged(original, tmp_path / "export"))
    screen.open_tab("Trace")
    screen.choose("Trace", "against the original")
    screen(".widget-text:has(label:text-is('Original')) input").fill(str(original))
    screen("textarea").fill("Thirty-two characters, or tokens")
    screen("button:text-is('Run')").click()
    expect(screen(".mi-trace-summary")).to_contain_text(f"Only layer {LAYER} differs")

    screen.click_cell(".mi-trace-experts", 1, 3)
    expect(screen(".mi-picked")).to_contain_text("layers.3.mlp.experts.1.")
    screen(".widget-dropdown:has(label:text-is('Layer')) select").press("Home")
    expect(screen(".mi-picked")).to_contain_text("layers.0.mlp.down_proj")
    screen.click_column(".mi-trace-layers", LAYER)
    expect(screen(".mi-picked")).to_contain_text(f"Expert {EXPERT}, its worst")

    screen("textarea").fill("Another text")
    expect(screen(".mi-stale")).to_contain_text("for other settings")
    screen("button:text-is('Compare with the original')").click()
    expect(screen(".mi-error-histogram")).to_contain_text("against the original")
    screen.choose("Measure", "requant to mxfp4")
    expect(screen(".mi-output-error")).to_contain_text("output error from the whole expert")
    expect(screen(".mi-panel")).to_contain_text(DAMAGED)
    screen.open_tab("Routing")
    expect(screen(".mi-load")).to_contain_text("traced text")
    assert sum(screen.traces(".mi-load")[0]["y"]) == 32 * 3

    screen.choose("or a sample", "mobius-healthy")
    screen.open_tab("Trace")
    expect(screen(".mi-panel")).to_contain_text("holds no weights")
    expect(screen(".mi-trace-layers")).to_have_count(0)
