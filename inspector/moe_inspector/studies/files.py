"""What is saved from a study: the names that are offered, the layouts, and the folders that are left alone."""

import re
from pathlib import Path

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.model import Module
from moe_inspector.sources.bundled import SAMPLE_PREFIX
from moe_inspector.sources.configs import CONFIG

_COMMON = "compressed-tensors"
_OWN_DIALECTS = {"mxfp4": "quark", "nvfp4": "modelopt", "fp8-block": "fp8"}
_LONGEST_PART = 80


def dialects_for(to: str) -> list[str]:
    """The exporters' layouts in which a requant can be saved, the format's usual one first."""
    return list(dict.fromkeys([_OWN_DIALECTS.get(to, _COMMON), _COMMON]))


def name_alone(module: Module) -> str:
    """The name of one matrix saved by itself. One of a stack is named as in a checkpoint that does not stack them."""
    block, dot, leaf = module.name.rpartition(".")
    leaf = f"{module.projection}_proj" if module.is_half else leaf
    return f"{block}{dot}{'' if module.experts is None else f'{module.expert}.'}{leaf}"


def file_name(*parts: str | None, suffix: str) -> str:
    """A plain name of these parts. They come from a source, and so can hold anything."""
    plain = (re.sub(r"[^\w.-]+", "-", part, flags=re.ASCII)[-_LONGEST_PART:].strip(".-") for part in parts if part)
    return "-".join(filter(None, plain)) + suffix


def short_name(source: str) -> str:
    """The last part of a path, a Hub id or a sample's name."""
    return Path(source.removeprefix(SAMPLE_PREFIX)).name


def folders_of(*checkpoints: Checkpoint | None) -> list[Path]:
    """The local folders in which these checkpoints' files lie."""
    stores = (each.contents.store for each in checkpoints if each is not None)
    return [path.parent for store in stores if store is not None and (path := store.path_of(CONFIG))]
