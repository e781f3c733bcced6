"""An engine as a record: its flags, its models, and the steps of its pipeline."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from moe_inspector.engines.flags import Flags
from moe_inspector.model.errors import UsageError

if TYPE_CHECKING:
    from moe_inspector.dialects.declaration import Spec
    from moe_inspector.engines.launch import Buffer, Change, Fusion, Launch, Model, Ways
    from moe_inspector.engines.reading import Reader
    from moe_inspector.model.module import Group

ENGINES = ("sglang", "vllm")


@dataclass(frozen=True, kw_only=True)
class Engine:
    name: str
    title: str
    version: str

    launcher: tuple[str, ...]
    """The words that come before the model."""
    flags: Flags
    variables: tuple[str, ...]
    model_flags: tuple[str, ...]
    """Flags that name the checkpoint. The empty name is a positional argument."""
    tp_flag: str
    ep_flag: str
    dp_flag: str
    pp_flag: str
    overrides_flag: str
    ep_is_switch: bool = False
    """Expert parallelism is off, or spans all the ranks."""

    models: tuple["Model", ...]
    readers: Mapping[str, "Reader"]
    """By the checkpoint's quant_method."""
    adapt_reader: Callable[["Launch", "Reader"], "Reader"] = lambda launch, reader: reader
    """Where the reading also depends on the model or the kernel."""
    expert_loader: str
    linear_loader: str
    """Where a tensor is copied into its buffer."""

    split: Callable[["Launch"], "Ways"]
    loads_draft: Callable[["Launch"], bool]
    choose_method: Callable[["Launch"], str | None]
    decide_fusion: Callable[["Launch", str], "Fusion"]
    allocate: Callable[["Launch", "Spec", "Group"], "Buffer"]
    changes: Callable[["Launch"], Iterable["Change"]]
    """Changes of flags and variables that might help, the smallest first."""


def find_engine(name: str) -> Engine:
    if str(name).lower() not in ENGINES:
        raise UsageError(f"The engine must be {' or '.join(ENGINES)}, not {name!r}.")
    engine: Engine = import_module(f"{__package__}.{name.lower()}").ENGINE
    return engine
