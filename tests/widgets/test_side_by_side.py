"""Work in one tab is not lost to work in another."""

import threading

import pytest

import moe_inspector as mi
from moe_inspector.sweeps import run
from moe_inspector_widgets import Inspector, LaunchPanel, MapPanel, RequantPanel, SweepPanel
from tests.dry_runs.answers import crash, python_that_answers
from tests.widgets.test_repair import html_of, settled
from tests.widgets.test_values import tab

EXPORT, ORIGINAL = "sample:tiny-moe-nonsense", "sample:tiny-moe"


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_dry_run_outlives_a_check_of_values(tmp_path, has_ended):
    inspector = settled(Inspector(EXPORT, mi.Target(engine="sglang", gpu="h100")))
    bar, the_map = tab(inspector, LaunchPanel)._dry_run, tab(inspector, MapPanel)
    bar._python.value = str(python_that_answers(tmp_path, crash("OddError: no")))
    bar.start()
    if has_ended:
        bar.status.wait()
    the_map._values.click()
    the_map.wait()
    report = settled(inspector).report
    assert (report.dry_run.version, report.has_values) == ("7.1", True)
    assert "unlike-original" in {finding.rule for finding in report.findings}


@pytest.mark.parametrize("compares", [False, True])
def test_another_original_stops_only_a_sweep_against_the_last_and_says_so(monkeypatch, compares):
    release, sweep = threading.Event(), run.sweep
    monkeypatch.setattr(run, "sweep", lambda *arguments, **options: release.wait() and sweep(*arguments, **options))
    inspector = settled(Inspector(EXPORT))
    panel = tab(inspector, SweepPanel)
    inspector._selection.update(compares=compares)
    panel._run.click()
    inspector._selection.set_original(mi.open(EXPORT))
    release.set()
    settled(inspector)
    assert (panel.result is None, "the original has changed" in html_of(panel)) == (compares, compares)


def test_an_original_that_cannot_be_opened_is_given_up_with_its_tab():
    inspector = settled(Inspector(EXPORT))
    panel = tab(inspector, RequantPanel)
    panel._original.value = "./nowhere"
    assert "nowhere does not exist" in html_of(settled(panel))
    tab(inspector, SweepPanel)
    shown = html_of(settled(tab(inspector, RequantPanel)))
    assert (panel._original.value, "nowhere" in shown, "SQNR" in shown) == (ORIGINAL, False, True)


def test_a_result_is_there_once_its_job_has_ended_though_no_page_has_asked():
    panel = SweepPanel(ORIGINAL)
    panel._run.click()
    panel._status._task.job.join()
    assert panel.result.to == "mxfp4"


def test_a_pasted_key_does_not_stay_on_the_screen():
    panel = LaunchPanel(ORIGINAL)
    panel._command.value = "HF_TOKEN=hf_abcdefghijklmnopqrstuvwx sglang serve x --tp 2 --api-key sk-0123456789abcdefgh"
    panel._command.submit()
    shown = settled(panel)._command.value
    assert ("--tp" in shown, "abcdefgh" in shown, "mi-stale" in panel._aside._dom_classes) == (True, False, False)
