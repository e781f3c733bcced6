"""From a View to what a Selection holds. It reads headers and touches no widget, so it can run on a thread."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from moe_inspector import Checkpoint, Finding, Module, Report, Target, api
from moe_inspector.model import Error, NotFound, UsageError, require_type
from moe_inspector.render.base.screen import tab_named
from moe_inspector.sources.bundled import original_of
from moe_inspector.sources.opening import Source
from moe_inspector_widgets.paths import is_as_if_typed, open_given, open_typed, typed_source
from moe_inspector_widgets.selection import RECIPE_NAMES, TARGET_FORMATS, one_of
from moe_inspector_widgets.view import SETTINGS, Launch, View, address_of, named_findings, starts_alone


@dataclass(frozen=True)
class Request:
    """A view to open. The other fields are the parts of it that a program has given as objects."""

    view: View
    source: Checkpoint | Source | None = None
    target: Target | None = None
    original: Checkpoint | Source | None = None

    @classmethod
    def of(
        cls, source: Checkpoint | Source, target: Target | None, original: Checkpoint | Source | None, picks: View
    ) -> Self:
        launch = Launch.of(target) if isinstance(target, Target) else None
        view = replace(picks, source=_address(source), launch=launch, original=_address(original))
        return cls(view, source, target, original)

    @property
    def name(self) -> str:
        return self.source.source if isinstance(self.source, Checkpoint) else str(self.view.source)


@dataclass
class Opened:
    checkpoint: Checkpoint
    report: Report
    picks: dict[str, Any] = field(default_factory=dict)
    """The other attributes of the Selection."""
    left_out: dict[str, str] = field(default_factory=dict)
    """For each part of the view that could not be had, the reason."""


def require_settings(view: View) -> None:
    """Refuse a format, a recipe or a tab that does not exist, and a pick of the wrong type."""
    require_type("module", view.module, str | None, "a module's name")
    require_type("expert", view.expert, int | None, "a whole number")
    require_type("finding", view.finding, str | None, "a rule's id")
    require_type("against_original", view.against_original, bool | None, "True or False")
    require_type("trace_alone", view.trace_alone, bool | None, "True or False")
    for name, value, known in (("format", view.to, TARGET_FORMATS), ("recipe", view.recipe, RECIPE_NAMES)):
        if value is not None and value not in known:
            raise UsageError(f"There is no {name} named {value!r}. The {name}s are: {', '.join(known)}.")
    if view.tab is not None:
        tab_named(view.tab)


def open_view(request: Request) -> Opened:
    """Only the source has to open. Any other part that fails is left out, with its reason."""
    view, left_out = request.view, dict[str, str]()

    def attempt(part: str, get: Callable[[], Any]) -> Any:
        try:
            return get()
        except Error as error:
            left_out[part] = str(error)
            return None

    checkpoint = _open(request.source, view.source, view.revision)
    target = request.target
    if target is None and view.launch is not None:
        target = attempt("launch", view.launch.target)
    report = api.check(checkpoint, target)
    picks = {held: value for name, held in SETTINGS.items() if (value := getattr(view, name)) is not None}
    if not starts_alone(view):
        picks.setdefault("trace_alone", False)
    if view.tab is not None:
        picks["tab"] = tab_named(view.tab)
    picks |= {
        "original": attempt("original", lambda: _original(checkpoint, request)),
        "module": attempt("module", lambda: _module(checkpoint, view.module, view.expert)),
        "finding": attempt("finding", lambda: _finding(report, view)),
    }
    return Opened(checkpoint, report, picks, left_out)


def _address(given: Checkpoint | Source | None) -> str | None:
    if isinstance(given, Checkpoint | None):
        return address_of(given)
    is_own_path = isinstance(given, str | os.PathLike) and not is_as_if_typed(given)
    return str(Path(given).absolute()) if is_own_path else typed_source(str(given))


def _open(given: Checkpoint | Source | None, address: str | None, revision: str | None = None) -> Checkpoint:
    return open_typed(address or "", revision=revision) if given is None else open_given(given, revision=revision)


def _original(checkpoint: Checkpoint, request: Request) -> Checkpoint | None:
    address = request.view.original
    if address is None:
        address = original_of(address_of(checkpoint) or "")
    return _open(request.original, address) if request.original or address else None


def _module(checkpoint: Checkpoint, name: str | None, expert: int | None) -> Module | None:
    if name is None:
        return None
    if (group := checkpoint.modules.group_of(name)) is None:
        raise NotFound(f"There is no module {name!r}.")
    module = one_of(group, expert)
    if expert not in (None, module.expert):
        raise NotFound(f"{name} does not hold expert {expert}.")
    return module


def _finding(report: Report, view: View) -> Finding | None:
    finding = named_findings(report).get(view.finding or "")
    # It may be one that only a check of values or a dry run finds, and the user is told of those anyway.
    if finding is None and view.finding is not None and not view.measured:
        raise NotFound(f"The report has no finding {view.finding!r}.")
    return finding
