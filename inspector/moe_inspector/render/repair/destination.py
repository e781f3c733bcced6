"""What the Repair tab says of the folder to write: where it is, why it cannot be written, and its commands."""

from pathlib import Path

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.engines.target.target import command_for
from moe_inspector.model import UsageError
from moe_inspector.render.base.html import fragment
from moe_inspector.reports.proposal import Proposal
from moe_inspector.sources.bundled import is_sample
from moe_inspector.sources.folder import Folder
from moe_inspector.steps.repaired_name import repair_command, suggested_folder


def why_not_to_write(plan: Proposal) -> str:
    """Empty if the plan can be written."""
    source = plan.edited.source
    if not plan.is_worth_writing:
        return "Nothing can be written: errors are left, and no step changes the checkpoint."
    if not plan.steps:
        return "There is nothing to write."
    if not source.has_weights:
        kind = "This sample" if is_sample(source.source) else "This source"
        return f"{kind} holds no weights, so it cannot be written. Open the checkpoint's folder or Hub id."
    return ""


def proposed_folder(source: Checkpoint) -> str:
    """The folder to offer. That beside a local source is absolute, since a typed name may start somewhere else."""
    folder = suggested_folder(source)
    is_local = source.model_path is not None and isinstance(source.contents.store, Folder)
    return str(Path(folder).expanduser().absolute()) if is_local else folder


def about_folder(plan: Proposal, folder: Path | UsageError) -> str:
    """What Write would do, or why it does nothing. An error stands for a name that is no folder's."""
    if reason := why_not_to_write(plan):
        return reason
    if isinstance(folder, UsageError):
        return str(folder)
    needless = " The launch below needs no new folder." * (not plan.changes_checkpoint)
    return f"Writes {folder}. The source is never touched.{needless}"


def commands(plan: Proposal, folder: Path | None, *, allow_lossy: bool) -> str:
    """The launch to use, and the command that writes this plan, both for this folder."""
    source, original = plan.edited.source, plan.edited.original
    name = str(plan.written or (source.has_weights and folder) or suggested_folder(source))
    launch = command_for(plan.after.target, name) if plan.after.target and plan.changes_checkpoint else plan.command
    options = ["--allow-lossy"] * allow_lossy + ["--way", str(plan.way)] * (plan.way > 1)
    options += [f"--against={original.source}"] if original else ["--values"] * plan.before.has_values
    options += ["--all"] if plan.before.reading and not plan.before.reading.is_sample else []
    command = repair_command(source, plan.target, *options, folder=name) if plan.steps else None
    return fragment("repair_commands", plan=plan, launch=launch, command=command, live=True)
