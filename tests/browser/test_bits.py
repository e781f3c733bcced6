import pytest

pytestmark = pytest.mark.browser


@pytest.fixture
def screen(lab):
    from tests.browser.screen import Screen

    yield Screen(lab)
    assert lab.console_errors == []
    assert lab.outside_requests == []


def test_bits_flip_by_keyboard_and_a_typed_value_rounds(screen, expect):
    screen.open_tab("Bits")
    screen(".mi-sign button").press("Enter")
    expect(screen(".mi-value")).to_have_text("= -1.5")
    screen.page.keyboard.press("Space")
    expect(screen(".mi-value")).to_have_text("= 1.5")

    screen(".mi-panel input[type=text]").fill("2.5")
    screen.page.keyboard.press("Enter")
    expect(screen(".mi-rounding")).to_contain_text("A tie")
    expect(screen(".mi-value")).to_have_text("= 2")


def test_from_a_finding_to_a_block_whose_outlier_wipes_out_its_neighbours(screen, expect):
    screen(".mi-finding:has-text('layers 3-59')").click()
    # With nothing picked, the tab would show this finding's down_proj anyway.
    screen("[data-action=module]:has-text('up_proj')").click()
    screen("button:text('Show bits')").click()
    expect(screen(".mi-block")).to_contain_text("synthetic")
    expect(screen("p:has(.mi-badge)")).to_contain_text("shared_experts.up_proj")
    screen.root.get_by_role("slider", name="Outlier").press("End")
    expect(screen(".mi-block")).to_contain_text("mxfp4: 100.0% error")

    screen.choose("Show", "codes and values")
    expect(screen(".mi-numbers tbody tr")).to_have_count(32)


def test_marlin_shows_a_clicked_cells_word_and_refuses_three_bits(screen, expect):
    screen.open_tab("Bits")
    screen(".widget-toggle-button:has-text('Packing')").click()
    expect(screen(".mi-awq")).to_contain_text("0xAE7350C9")

    screen.choose("Layout", "Marlin")
    screen.click_cell(".mi-slab", 20, 5)
    expect(screen(".mi-interleaved")).to_contain_text("k 5, n 20")

    screen.choose("Bits", "3")
    expect(screen(".mi-failure")).to_contain_text("not 3-bit")
    screen.choose("Bits", "8")
    expect(screen(".mi-interleaved span")).to_have_count(4)
    expect(screen(".mi-failure")).to_have_count(0)
