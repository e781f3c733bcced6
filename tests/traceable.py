"""A tiny DeepSeek-V3 with a tokenizer, for the tests of what shows a trace. Layer 0 is dense."""

import shutil

from tests.faults import edit
from tests.tiny_models import saved

LAYER, EXPERT = 2, 5
DAMAGED = f"model.layers.{LAYER}.mlp.experts.{EXPERT}.down_proj"


def write_model(folder):
    return saved("deepseek_v3", folder, with_tokenizer=True, num_key_value_heads=4, head_dim=64)


def damaged(model, folder, factor=8.0):
    """A copy in which one expert's output is multiplied by `factor`."""
    return edit(shutil.copytree(model, folder), lambda tensors: tensors[f"{DAMAGED}.weight"].mul_(factor))
