"""Both engines can change the model's config from the command line. The rules then see the changed one."""

from dataclasses import replace

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.engines.options import Options
from moe_inspector.engines.target import Target
from moe_inspector.sources.configs import CONFIG


def as_launched(checkpoint: Checkpoint, target: Target) -> Checkpoint:
    options = Options(target)
    overrides = options.json(options.engine.overrides_flag)
    if not overrides:
        return checkpoint
    config = checkpoint.config | overrides
    inner, inner_overrides = checkpoint.config.get("text_config"), overrides.get("text_config")
    if isinstance(inner, dict) and isinstance(inner_overrides, dict):
        config["text_config"] = inner | inner_overrides
    return Checkpoint(replace(checkpoint.contents, configs=checkpoint.contents.configs | {CONFIG: config}))
