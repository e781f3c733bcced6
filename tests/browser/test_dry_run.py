import pytest

from tests.dry_runs.answers import crash, python_that_answers
from tests.dry_runs.test_process import assert_nothing_is_left, hanging, has_started, wait_until

pytestmark = pytest.mark.browser


def test_the_button_runs_the_engine_and_can_be_cancelled(lab, tmp_path):
    from tests.browser.screen import Screen, expect

    screen = Screen(lab, "sample:mobius-healthy")
    screen.open_tab("Launch")
    screen("[data-action=launch][data-value='sglang 2 1']").click()
    start, python = screen("button:has-text('Dry run in SGLang')"), screen("input[placeholder*='has SGLang']")
    start.click()
    expect(screen(".mi-panel")).to_contain_text("SGLang is not installed")

    python.fill(str(hanging(tmp_path)))
    start.click()
    wait_until(lambda: has_started(tmp_path))
    screen("[data-action=cancel]").click()
    expect(screen(".mi-panel")).to_contain_text("Cancelled.")
    assert_nothing_is_left(tmp_path)

    python_that_answers(tmp_path, crash("OddError: no"))
    python.press("Enter")
    expect(screen(".mi-chosen")).to_contain_text("SGLang 7.1 on h100, TP 2: crashes")
    expect(screen(".mi-dry-run")).to_contain_text("It overrules our model")
    assert lab.console_errors == []
