"""What the repaired copy is called in the commands that we suggest, and the command that makes it."""

import shlex
from pathlib import Path

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.engines.target.flags import words_of
from moe_inspector.engines.target.target import Target, command_for, command_line_of
from moe_inspector.sources.bundled import SAMPLE_PREFIX, is_sample
from moe_inspector.sources.folder import Folder


def suggested_folder(checkpoint: Checkpoint | None) -> str:
    """Beside a local source, where shards can be linked. For any other source it is in the working directory."""
    if checkpoint is None or not checkpoint.has_weights:
        return "MODEL-repaired"
    if is_sample(checkpoint.source):
        return f"{checkpoint.source.removeprefix(SAMPLE_PREFIX)}-repaired"
    source, store = Path(checkpoint.source), checkpoint.contents.store
    if not isinstance(store, Folder):
        return f"{source.name.partition('@')[0]}-repaired"
    return f"{source if source.name == store.path.name != '..' else store.path.resolve()}-repaired"


def launch_of_repaired(target: Target, checkpoint: Checkpoint) -> str:
    return command_for(target, suggested_folder(checkpoint))


def repair_command(
    checkpoint: Checkpoint | None, target: Target | None, *options: str, folder: str | None = None
) -> str:
    """The `moe-inspector repair` line for this checkpoint and launch. MODEL stands for weights that we do not have."""
    source = checkpoint.source if checkpoint and checkpoint.has_weights else "MODEL"
    words = [
        "moe-inspector",
        "repair",
        as_path(source),
        "-o",
        as_path(folder or suggested_folder(checkpoint)),
        *options,
    ]
    if target:
        words += ["--engine", target.engine, "--gpu", target.gpu, "--tp", str(target.tp)]
        words += ["--ep", str(target.ep)] * (target.ep > 1)
        words += (f"--env={name}={value}" for name, value in target.env.items())
        command_line = command_line_of(target.engine)
        flags = words_of(f for f in command_line.flags.parse(target.flags) if f.name not in command_line.model_flags)
        words += ["--", *flags] * bool(flags)
    return shlex.join(words)


def as_path(name: str) -> str:
    return f"./{name}" if name.startswith("-") else name
