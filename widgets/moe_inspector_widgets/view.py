"""The selection as plain data, which can be kept with a notebook or written as Python, and opened again."""

from contextlib import suppress
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from moe_inspector import Checkpoint, Finding, Report, Target
from moe_inspector.engines.target.target import for_model
from moe_inspector.model import Error
from moe_inspector.sources.bundled import original_of
from moe_inspector_widgets.selection import Selection

SETTINGS = {"to": "to", "recipe": "recipe", "against_original": "compares", "trace_alone": "trace_alone", "tab": "tab"}
"""The fields of a View that a Selection holds as they are, with its name for each."""


class Launch(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A Target, which holds no token or key."""

    engine: str
    gpu: str
    tp: int
    ep: int
    flags: tuple[str, ...] = ()
    env: dict[str, str] = {}
    command: str | None = None
    """The launch in the language and with the launcher that it was pasted with, if that reads back the same."""

    @classmethod
    def of(cls, target: Target) -> Self:
        sizes: dict[str, Any] = {"engine": target.engine, "gpu": target.gpu, "tp": target.tp, "ep": target.ep}
        if model := target.model:
            with suppress(Error):
                again = Target.from_command(command := target.command(), gpu=target.gpu)
                if again.model == model and for_model(again, model) == for_model(target, model):
                    return cls(**sizes, command=command)
        return cls(**sizes, flags=target.flags, env=dict(target.env))

    def target(self) -> Target:
        if self.command is not None:
            return Target.from_command(self.command, gpu=self.gpu)
        return Target(engine=self.engine, gpu=self.gpu, tp=self.tp, ep=self.ep, flags=self.flags, env=self.env)


class View(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What an inspector shows. `Inspector` describes the fields. A setting that is None stays as it is."""

    source: str | None = None
    """An address that opens from any folder. None for a checkpoint that was pasted, uploaded or edited in memory."""
    revision: str | None = None
    launch: Launch | None = None
    original: str | None = None
    module: str | None = None
    expert: int | None = None
    finding: str | None = None
    to: str | None = None
    recipe: str | None = None
    against_original: bool | None = None
    trace_alone: bool | None = None
    tab: str | None = None
    measured: tuple[str, ...] = ()
    """The results that were on show. They took work, and only their names are kept."""
    was_pasted: bool = False
    """Whether a checkpoint with no address was on show after this view."""


def view_of(selection: Selection) -> View:
    source, module, report = address_of(selection.checkpoint), selection.module, selection.report
    results = {
        "values": selection.value_findings is not None,
        "dry run": report is not None and "dry run" in report.evidence,
        "sweep": selection.has_sweep,
        "trace": selection.trace is not None,
    }
    return View(
        source=source,
        launch=Launch.of(selection.target) if selection.target else None,
        original=address_of(selection.original) or ("" if original_of(source or "") else None),
        module=module.name if module else None,
        expert=module.expert if module and module.experts else None,
        finding=next((name for name, each in named_findings(report).items() if each is selection.finding), None),
        measured=tuple(name for name, is_shown in results.items() if is_shown),
        **{name: getattr(selection, held) for name, held in SETTINGS.items()},
    )


def with_first_settings(view: View) -> View:
    """The view, with a new inspector's format, recipe, kind of trace and tab where it names none."""
    new, alone = Selection(), starts_alone(view) if view.trace_alone is None else view.trace_alone
    to, recipe, tab = view.to or new.to, view.recipe or new.recipe, view.tab or new.tab
    return replace(view, to=to, recipe=recipe, trace_alone=alone, tab=tab)


def starts_alone(view: View) -> bool:
    """Whether the view names nothing that a trace could compare with."""
    original = original_of(view.source or "") if view.original is None else view.original
    return not (view.to or view.recipe or view.against_original or original)


def address_of(checkpoint: Checkpoint | None) -> str | None:
    return None if checkpoint is None else checkpoint.contents.address


def named_findings(report: Report | None) -> dict[str, Finding]:
    """Each finding under its rule's id. A rule's second finding is under "id:2", and so on."""
    named: dict[str, Finding] = {}
    for finding in report.findings if report else ():
        number = 1 + sum(each.rule == finding.rule for each in named.values())
        named[finding.rule + f":{number}" * (number > 1)] = finding
    return named


def python_for(view: View) -> str:
    """The code that shows this view again. Every value in it is a literal."""
    at_first = with_first_settings(View(against_original=bool(view.original)))
    said = replace(view, **{name: None for name in SETTINGS if getattr(view, name) == getattr(at_first, name)})
    said = replace(said, trace_alone=None if view.trace_alone == starts_alone(said) else view.trace_alone)
    picks = {name: getattr(said, name) for name in ("revision", "original", "module", "expert", "finding", *SETTINGS)}
    arguments = [repr(view.source), *([_python_target(view.launch)] if view.launch else [])]
    arguments += (f"{name}={value!r}" for name, value in picks.items() if value is not None)
    inside = arguments[0] if len(arguments) == 1 else "\n" + "".join(f"    {each},\n" for each in arguments)
    imports = "import moe_inspector as mi\n" * bool(view.launch) + "from moe_inspector_widgets import Inspector\n"
    return f"{imports}\nInspector({inside})"


def _python_target(launch: Launch) -> str:
    if launch.command is not None:
        return f"mi.Target.from_command({launch.command!r}, gpu={launch.gpu!r})"
    fields = {name: getattr(launch, name) for name in ("engine", "gpu", "tp", "ep", "flags", "env")}
    return f"mi.Target({', '.join(f'{name}={value!r}' for name, value in fields.items() if value)})"
