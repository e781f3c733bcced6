import pytest

from tests.logs import SIZE, sglang_log, traceback

pytestmark = pytest.mark.browser


def test_from_the_default_samples_finding_to_both_kernels(show, expect):
    screen = show()
    assert screen.trace(".mi-layer-map", "warning")["x"] == list(range(3, 60))

    screen(".mi-finding:has-text('layers 3-59')").click()
    screen("button:text('Requantize this')").click()
    assert sum(screen.traces(".mi-error-histogram")[0]["y"]) == pytest.approx(1)
    expect(screen(".mi-tiles")).to_contain_text("same bytes")
    expect(screen(".mi-panel")).to_contain_text("shared_experts.down_proj")
    expect(screen(".mi-error-histogram")).to_contain_text("synthetic")

    screen.open_tab("Routing")
    assert sum(screen.traces(".mi-load")[0]["y"]) == 2048 * 4
    assert sum(screen.traces(".mi-weight-errors")[0]["y"]) > 2048 * 3


def test_clicks_lead_from_the_routed_row_to_one_experts_tensors(show, expect):
    screen = show()
    screen.click_cell(".mi-layer-map", 10, 3)
    screen.click_cell(".mi-expert-map", 77, 20)
    expect(screen(".mi-module")).to_contain_text("layers.23.block_sparse_moe.experts.77.w1")
    expect(screen(".mi-module")).to_contain_text("weight_scale U8 [3072, 192]")


def test_a_source_that_cannot_be_opened_hides_the_last_one_until_the_user_goes_back(show, expect):
    screen = show()
    screen("input[type=text]").first.fill("/no/such/<b>folder</b>")
    screen("button:text('Open')").click()
    expect(screen(".mi-failure")).to_contain_text("/no/such/<b>folder</b> does not exist")
    expect(screen(".mi-verdict, .mi-panel")).to_have_count(0)
    screen("button:has-text('Back to')").click()
    expect(screen(".mi-header")).to_contain_text("MiniMax-M3")
    screen("button:text('Python for this view')").press("Enter")
    expect(screen(".mi-python pre")).to_contain_text("Inspector('sample:minimax-m3-quark-fp8-shared')")
    screen.page.keyboard.press("Escape")
    expect(screen(".mi-python")).to_have_count(0)

    screen.choose("or a sample", "mobius-healthy")
    expect(screen(".mi-header")).to_contain_text("4 banks of 2560 experts")
    expect(screen(".mi-failure")).to_have_count(0)


def test_a_launch_shows_its_reason_and_slots_and_the_map_follows(show, expect):
    screen = show()
    screen.open_tab("Repair")
    screen("button:text('Choose a launch')").click()
    screen("button[data-value='sglang 4 1']").click()
    expect(screen(".mi-table tr:has-text('does not fit')")).to_contain_text("[6144, 384]")
    expect(screen("pre").last).to_contain_text("--disable-shared-experts-fusion")
    expect(screen(".mi-header .mi-verdict")).to_contain_text("mi355x, TP 4: crashes")
    expect(screen(".mi-not-enough")).to_contain_text("MODEL-repaired")
    screen(".mi-not-enough button:text-is('Repair')").click()
    expect(screen(".mi-after")).to_contain_text("TP 4: loads")

    screen.open_tab("Map")
    expect(screen(".mi-legend")).to_contain_text("error")
    screen("button:text('What the requant costs')").click()
    expect(screen(".mi-tiles")).to_contain_text("SQNR")  # The map names the module too.
    expect(screen(".mi-panel")).to_contain_text("shared_experts.down_proj")
    screen("button:text('Forget this launch')").click()
    expect(screen(".mi-verdict")).to_have_text("1 warning")


def test_recipes_are_overlaid_and_the_result_is_split(show, expect):
    screen = show()
    screen.open_tab("Requant")
    screen.choose("Overlay", "all recipes")
    expect(screen(".mi-table tr:has-text('sglang-cuda')")).to_contain_text("0.94")
    expect(screen(".mi-table tr:has-text('one rank of 4')")).to_contain_text("[6144, 384]")
    expect(screen(".mi-error-histogram .annotation-text")).to_contain_text(["quark = sglang-rocm", "ocp", "cuda"])
    assert all(screen.traces(plot) for plot in (".mi-values", ".mi-codes", ".mi-error-map"))


def test_two_shared_experts_show_both_sets_of_columns(show, expect):
    screen = show("sample:bailing-v3-two-shared-experts")
    screen.open_tab("Routing")
    expect(screen(".mi-shared-columns caption")).to_contain_text("Which experts run for the first token")
    expect(screen(".mi-shared-columns tr:has-text('correct') td:has-text('shared')")).to_have_count(2)
    expect(screen(".mi-shared-columns tr:has-text('last column') td:has-text('shared')")).to_have_count(1)
    assert all(screen.traces(plot) for plot in (".mi-margins", ".mi-router-errors"))


def test_a_pasted_traceback_leads_to_the_marked_layers_and_a_reply(show, expect):
    screen = show()
    screen.open_tab("Triage")
    screen("textarea").fill(sglang_log(traceback(f"RuntimeError: {SIZE}")))
    screen("button:text-is('Explain')").click()
    expect(screen(".mi-reply")).to_contain_text("**Cause: shared-unlike-routed (a fault of the checkpoint)**")
    expect(screen(".mi-reply")).to_contain_text("--disable-shared-experts-fusion")

    screen("button:text('Show on the map')").click()
    expect(screen(".mi-finding.mi-selected")).to_contain_text("layers 3-59")
    expect(screen(".mi-layer-map .mi-outline")).to_have_count(1)
    marks = screen.trace(".mi-layer-map", "error")
    assert [x for x, row in zip(marks["x"], marks["y"], strict=True) if row == 4] == list(range(3, 60))
