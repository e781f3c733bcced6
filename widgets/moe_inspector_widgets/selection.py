"""What the user is looking at. All the panels of an inspector share one."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from moe_inspector import Checkpoint, Finding, Module, Report, Target, api
from moe_inspector.model import Group
from moe_inspector.reports.assessment import Assessment
from moe_inspector.reports.run import ValueFindings

if TYPE_CHECKING:
    from moe_inspector.tracing import Trace

# Named here as well as in codecs, so that a panel can be built before torch is imported.
TARGET_FORMATS = ("mxfp4", "nvfp4", "mxfp8", "fp8-block", "int4-g128")
RECIPE_NAMES = ("quark", "ocp", "sglang-cuda", "sglang-rocm")
MEASURE = ("to", "recipe", "compares", "original")
"""The attributes of a Selection that decide its `measure`."""
NAME_THE_ORIGINAL = "Name the checkpoint that this one was made from."


class Measure(NamedTuple):
    """Which error is asked for: that of a requant, or that against an original. What does not apply is None."""

    to: str | None
    recipe: str | None
    against: Checkpoint | None

    @property
    def arguments(self) -> dict[str, Any]:
        """As a sweep, a trace and the study of one matrix take them."""
        return {name: value for name, value in self._asdict().items() if value is not None}


def takes_recipe(to: str) -> bool:
    return to.startswith("mx")


class Selection:
    """The checkpoint, report, finding, module and tab that the user has selected. Panels watch it for changes."""

    def __init__(self) -> None:
        self.checkpoint: Checkpoint | None = None
        self.original: Checkpoint | None = None
        """The checkpoint that this one was made from, if the user has named it."""
        self.report: Report | None = None
        self.finding: Finding | None = None
        self.module: Module | None = None
        self.value_findings: ValueFindings | None = None
        self._add_dry_run: Callable[[Assessment], Assessment] | None = None
        self.trace: Trace | None = None
        self.has_sweep = False
        self.hidden_states: Any = None
        self.to = "mxfp4"
        self.recipe = "quark"
        self.backend = "auto"
        self.compares = False
        """Whether the error to measure is that against the original, and not that of a requant to `to`."""
        self.trace_alone = True
        """Whether a trace is of the model by itself, as it is until some tab is asked for a comparison."""
        self.tab = "Map"
        self._watchers: list[Callable[[set[str]], None]] = []

    @property
    def target(self) -> Target | None:
        return self.report.target if self.report else None

    @property
    def launch(self) -> object:
        """Equal for as long as the checkpoint and its launch are the same, down to how the command is written."""
        return self.checkpoint, self.target, self.target and self.target.command()

    @property
    def measure(self) -> Measure:
        if self.compares:
            return Measure(None, None, self.original)
        return Measure(self.to, self.recipe if takes_recipe(self.to) else None, None)

    @property
    def requant_link(self) -> str:
        """The words on a button that opens the Requant tab, which are what that tab will do."""
        return "Compare with the original" if self.compares else "Requantize this"

    def watch(self, watcher: Callable[[set[str]], None]) -> None:
        """Register a function to call after each change, with the names of the attributes that changed."""
        self._watchers.append(watcher)

    def update(self, **values: Any) -> None:
        """Set attributes, and notify the watchers of those that now hold another object or other text."""
        changed = {name for name, value in values.items() if not _is_same(getattr(self, name), value)}
        vars(self).update(values)
        asks_to_compare = changed & {"to", "recipe", "compares"} or ("original" in changed and self.original)
        if asks_to_compare and "trace_alone" not in values:
            self.trace_alone = False
        for watcher in self._watchers if changed else ():
            watcher(changed)

    def load(self, checkpoint: Checkpoint, report: Report, **known: Any) -> None:
        """Select another checkpoint and its report, and clear what was picked in the last one, unless `known`."""
        cleared: dict[str, Any] = dict.fromkeys(["finding", "module", "value_findings", "original", "trace"])
        cleared["compares"] = known.get("original") is not None
        if self.compares and not (cleared | known)["compares"]:
            cleared["trace_alone"] = True  # The original goes with its checkpoint, and nobody has asked for a requant.
        self.update(checkpoint=checkpoint, report=report, **cleared | known)

    def set_original(self, original: Checkpoint | None) -> None:
        """Select another original to measure against, and drop what the values showed beside the last one."""
        compares = self.compares or original is not None
        if self.value_findings is None:
            self.update(original=original, compares=compares)
        else:
            self.set_values(None, original=original, compares=compares)

    def set_target(self, target: Target | None) -> None:
        """Report on another launch, or on none, with what the values have shown."""
        if self.checkpoint is not None:
            self.update(report=api.report_on(self.checkpoint, target, self.value_findings), finding=None)

    def set_values(self, found: ValueFindings | None, **others: Any) -> None:
        """Report on these values. A dry run that is on show stays, since it reads none."""
        has_dry_run = self.report is not None and self.report.dry_run is not None
        self._report_again(found, self._add_dry_run if has_dry_run else None, others)

    def set_dry_run(self, add_dry_run: Callable[[Assessment], Assessment]) -> None:
        self._add_dry_run = add_dry_run
        self._report_again(self.value_findings, add_dry_run, {})

    def _report_again(
        self,
        found: ValueFindings | None,
        add_dry_run: Callable[[Assessment], Assessment] | None,
        others: dict[str, Any],
    ) -> None:
        if self.checkpoint is not None:
            report = api.report_on(self.checkpoint, self.target, found)
            report = Report(**vars(add_dry_run(report))) if add_dry_run else report
            self.update(report=report, value_findings=found, finding=None, **others)

    def open_tab(self, title: str) -> None:
        self.update(tab=title)

    def pick_module(self, module: Module) -> None:
        self.update(finding=None, module=module)

    def pick_finding(self, finding: Finding) -> None:
        """Select a finding, and the first of its modules that the checkpoint has."""
        modules = self.checkpoint.modules if self.checkpoint else {}
        stored = next((group for group in finding.groups if group.name in modules), None)
        self.update(finding=finding, module=one_of(stored) if stored else None)

    def pick_finding_at(self, position: str) -> None:
        """Select the report's finding at this index, which a click sends as text."""
        if self.report is not None:
            self.pick_finding(self.report.findings[int(position)])

    def open_requant_for(self, position: str) -> None:
        """Select the finding at this index, and open the Requant tab on its module, with the format of its fix."""
        self.pick_finding_at(position)
        to = self.finding.remedy.requantizes_to if self.finding else None
        self.update(to=to.name if to and to.name in TARGET_FORMATS else self.to, compares=False, tab="Requant")

    def module_or_default(self) -> Module | None:
        """The selected module, unless it is a vector; else the first matrix at fault, an expert or another matrix."""
        is_usable = self.module is not None and len(self.module.shape) != 1
        if is_usable or self.checkpoint is None or self.report is None:
            return self.module
        at_fault = [group for finding in self.report.findings for group in finding.groups[:1]]
        experts = [group for group in self.checkpoint.groups if group.role == "routed"]
        in_layers = (group for group in self.checkpoint.groups if group.layer is not None)
        usable = (g for g in (*at_fault, *experts, *in_layers) if g.is_matrix and g.scheme is not None)
        return next(map(one_of, usable), None)


def _is_same(old: object, new: object) -> bool:
    return old is new or (isinstance(old, str) and old == new)


def one_of(group: Group, expert: int | None = None) -> Module:
    """The Module of this expert if the group has it, and otherwise the group's first module."""
    ids = group.ids or range(group.experts or 0)
    chosen = expert if expert is not None and expert in ids else next(iter(ids), None)
    return replace(group.member(chosen), expert=chosen)
