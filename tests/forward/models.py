"""Our run of a tiny checkpoint, and transformers' own."""

import json

import torch
import transformers

import moe_inspector as mi
from moe_inspector.forward.streaming.model import StreamedModel
from moe_inspector.forward.watching import Pass

IDS = torch.randint(1, 100, [40], generator=torch.Generator().manual_seed(0))


def configure(folder, **keys):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | keys))
    return folder


def whole_model(folder):
    kind = getattr(transformers, json.loads((folder / "config.json").read_text())["architectures"][0])
    return kind.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)


def their_logits(model, ids=IDS):
    return model(input_ids=ids[None], use_cache=False).logits[0]


def our_logits(folder, ids=IDS):
    model = StreamedModel(mi.open(folder), "reference", torch.device("cpu"))
    return Pass(model, ids, lambda *_: None, lambda: None).logits()


def assert_same_logits(ours, theirs):
    assert theirs.std() > 0.01
    torch.testing.assert_close(ours, theirs, rtol=0, atol=2e-5 * float(theirs.abs().max()))


def trace(source, **options):
    return mi.trace(source, **{"text": IDS, "backend": "reference"} | options)
