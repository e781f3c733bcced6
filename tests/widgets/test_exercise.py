import pytest
import torch

import moe_inspector as mi
from moe_inspector_widgets import Exercise


@pytest.mark.parametrize(
    ("expected", "answer", "reply"),
    [
        (torch.tensor(4.5), 4.5, "Right. Because."),
        (4.5, torch.tensor(4.5), "Right. Because."),
        (4.5, 4.52, "Right. Because."),
        (4.5, 4.6, "Not yet. Think."),
        (4.5, 4, "Not yet. Not four."),
        (4.5, float("nan"), "Not yet. Think."),
        (4.5, 10**400, "Not yet. Think."),
        (4.5, "4.5", "Not yet. The answer is a number."),
        (4.5, None, "Not yet. The answer is a number."),
        (1, True, "Not yet. The answer is a number."),
        (4, 4, "Right. Because."),
        ("vllm", " vLLM ", "Right. Because."),
        ("vllm", 3, "Not yet. The answer is a word in quotes."),
        ([1, 2], (1.0, 2), "Right. Because."),
        ([1, 2], [2, 1], "Not yet. Think."),
        ([1, 2], [1], "Not yet. Think."),
        ([1, 2], [1, "2"], "Not yet. Think."),
        ({9, 10}, [10, 9], "Right. Because."),
        ({9, 10}, [9, 9, 10], "Not yet. Think."),
        (4.5, ..., "Not answered yet. Put a number in place of the three dots, and run this cell again."),
    ],
)
def test_the_reply(capsys, expected, answer, reply):
    Exercise(expected, hint="Think.", why="Because.", mistakes=[(4, "Not four.")], tolerance=0.01).check(answer)
    assert capsys.readouterr().out == f"{reply}\n"


def test_an_exercise_that_no_answer_could_pass_is_refused():
    with pytest.raises(mi.Error, match="must be a number"):
        Exercise(None, hint="Think.")
