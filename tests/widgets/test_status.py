import threading

import pytest

from moe_inspector.model import UsageError
from moe_inspector_widgets.status import Status


def started(work):
    status, heard = Status(), []
    status.run("Working", work, heard.append, "Stopped.", otherwise=lambda: heard.append("otherwise"))
    return status, heard


def test_a_thread_changes_nothing_until_the_page_asks():
    status, heard = started(lambda progress: progress(1, 2) or "result")
    status._task.job.join()
    assert (heard, status.busy, "50%" in status.html) == ([], True, False)
    status._handle_custom_msg({"action": "ask", "value": ""}, [])
    assert (heard, status.busy, status.html.strip()) == (["result"], False, "")


def test_cancel_shows_progress_no_more_and_stops_the_work():
    reported, release = threading.Event(), threading.Event()

    def work(progress):
        progress(1, 4)
        reported.set()
        release.wait()
        progress(2, 4)
        heard.append("went on")

    status, heard = started(work)
    job = status._task.job
    reported.wait()
    status.catch_up()
    assert "25%" in status.html
    status.press_cancel()
    release.set()
    job.join()
    assert (heard, status.busy, "Stopped." in status.html) == (["otherwise"], False, True)


def test_a_job_that_has_ended_is_not_called_cancelled():
    status, heard = started(lambda _: "written")
    status._task.job.join()
    status.press_cancel()
    assert (heard, "Stopped." in status.html) == (["written"], False)


@pytest.mark.parametrize(
    ("error", "words"), [(UsageError("<b>No</b>"), "&lt;b&gt;No"), (SystemExit(3), "Unexpected SystemExit in work")]
)
def test_a_failure_is_shown_as_text(error, words):
    def work(_progress):
        raise error

    status, heard = started(work)
    status.wait()
    assert (heard, status.error, words in status.html) == (["otherwise"], error, True)
