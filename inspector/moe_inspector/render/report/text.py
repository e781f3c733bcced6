"""Reports, maps and explanations for the terminal. A source's strings go in as rich Text, never as markup."""

from collections.abc import Collection, Iterator
from itertools import groupby

from rich.console import Group as Lines
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.engines.common.sentences import expected_sentence
from moe_inspector.findings import Finding, Fix
from moe_inspector.model.printable import printable
from moe_inspector.render.base import summary
from moe_inspector.render.base.maps import ROWS, Cell, Layer, LayerMap, layer_map
from moe_inspector.render.base.palette import SEVERITY_COLOURS, SEVERITY_MARKS, colour_of, name_of
from moe_inspector.render.base.terminal import indented, unbroken
from moe_inspector.reports.assessment import Assessment
from moe_inspector.triage.diagnosis import Diagnosis

_LABEL_WIDTH = 11
_QUANTIZED_GLYPHS = "=#%@&+*~"
_PLAIN_GLYPHS = {"bf16": ".", "fp16": ",", "fp32": ":", "unknown": "?"}


def report_text(report: Assessment) -> RenderableType:
    lines: list[RenderableType] = [Text.assemble((printable(report.source), "bold"), f": {report.verdict}")]
    lines += [Text(printable(note)) for note in [*report.notes, *summary.memory(report)]]
    for finding in report.findings:
        lines += ["", *finding_text(finding)]
    if report.repair_command:
        lines += ["", unbroken(f"repair: {report.repair_command}")]
    lines += ["", Text("Not checked:", style="dim")] * bool(report.not_checked)
    return Lines(*lines, *(indented(Text(printable(gap), style="dim")) for gap in report.not_checked))


def finding_text(finding: Finding) -> Iterator[RenderableType]:
    outcome = f" ({finding.outcome})" if finding.outcome else ""
    yield Text.assemble((finding.severity, f"bold {SEVERITY_COLOURS[finding.severity]}"), f" {finding.rule}{outcome}")
    yield indented(Text(printable(finding.message)))
    shown = finding.modules[:4]
    for pattern in shown + [f"and {len(finding.modules) - len(shown)} more"] * (shown != finding.modules):
        yield unbroken(f"    {pattern}", "dim")
    if finding.expect:
        yield indented(Text.assemble(("expect: ", "bold"), printable(expected_sentence(finding))))
    yield from _fix(finding.remedy)
    if finding.command:
        yield unbroken(f"  launch: {finding.command}")
    if finding.citation:
        yield unbroken(f"  source: {finding.citation}", "dim")


def _fix(fix: Fix) -> Iterator[RenderableType]:
    """Numbered steps beside their heading, each wrapped under its own first word."""
    table = Table.grid(padding=(0, 1))
    for heading, steps in fix.ways:
        for number, step in enumerate(steps, 1):
            label = f"{heading.lower()}:" if number == 1 else ""
            table.add_row(Text(label, style="bold"), f"{number}.", Text(printable(step.text), overflow="fold"))
    yield from [indented(table)] * bool(fix.ways) + [indented(Text(printable(fix.note)))] * bool(fix.note)


def map_text(
    checkpoint: Checkpoint,
    report: Assessment,
    width: int,
    changed: Collection[tuple[str, Layer]] = (),
    said: Collection[str] = (),
) -> RenderableType:
    """The layer map in characters, under a heading, and wrapped into bands that fit `width`.

    Notes among those `said` elsewhere on the page are left out.
    """
    grid = layer_map(checkpoint, report, changed)
    quantized = [name_of(scheme) for scheme in grid.schemes if scheme and scheme.quantized]
    glyphs = _PLAIN_GLYPHS | {name: _QUANTIZED_GLYPHS[n % len(_QUANTIZED_GLYPHS)] for n, name in enumerate(quantized)}
    lines = [
        Text.assemble((printable(summary.title(checkpoint)), "bold"), *(f" · {f}" for f in summary.facts(checkpoint)))
    ]
    lines += [Text(printable(note), style="dim") for note in summary.notes(checkpoint) if note not in said]
    room = max(10, width - _LABEL_WIDTH - len(" draft"))
    per_band = room if len(grid.layers) <= room else room // 10 * 10
    for start in range(0, len(grid.layers), per_band):
        lines += [Text(), *_band(grid, grid.layers[start : start + per_band], glyphs, changed)]
    legend = [Text(f"{glyphs[name_of(s)]} {name_of(s)}", style=colour_of(s)) for s in grid.schemes]
    legend += [Text(f"{SEVERITY_MARKS[level]} {level}") for level in grid.severities]
    legend += [Text("^ changed")] * bool(changed)
    outside = [f"{label} {', '.join(names)}" for label, names in summary.outside_the_map(checkpoint).items()]
    return Lines(*lines, "", Text("   ").join(legend), Text(" · ".join(outside), style="dim"))


def _band(
    grid: LayerMap, layers: list[Layer], glyphs: dict[str, str], changed: Collection[tuple[str, Layer]]
) -> Iterator[Text]:
    """A ruler, and a line for each role. A finding's marks get a line of their own, so that no scheme is hidden."""
    stacks = [list(run) for _, run in groupby(layers, key=lambda layer: layer.stack)]

    def line(label: str, pieces: list[list[Text]]) -> Text:
        joined = Text(label.ljust(_LABEL_WIDTH)) + Text(" ").join(Text().join(piece) for piece in pieces)
        joined.rstrip()
        return joined

    yield line("", [[Text(_ruler(stack), style="dim")] for stack in stacks])
    for role in grid.roles:
        rows = [[grid.cells.get((role, layer), Cell()) for layer in stack] for stack in stacks]
        yield line(ROWS[role], [[_glyph(cell, glyphs) for cell in row] for row in rows])
        if any((role, layer) in changed for layer in layers):
            yield line("", [[Text("^" if (role, layer) in changed else " ") for layer in stack] for stack in stacks])
        if any(cell.findings for row in rows for cell in row):
            yield line("", [[_mark(cell) for cell in row] for row in rows])
        if role == "routed" and any(cell.bank is not None for row in rows for cell in row):
            yield line("  bank", [[Text(" " if c.bank is None else str(c.bank)[-1]) for c in row] for row in rows])


def _ruler(layers: list[Layer]) -> str:
    if layers[0].stack != "main":
        return layers[0].stack.replace("outer", "").ljust(len(layers))
    ruler = ""
    for position, layer in enumerate(layers):
        if layer.number % 10 == 0 and position + len(str(layer.number)) <= len(layers):
            ruler = ruler.ljust(position) + str(layer.number)
    return ruler.ljust(len(layers))


def _glyph(cell: Cell, glyphs: dict[str, str]) -> Text:
    if not cell.groups:
        return Text(" ")
    return Text(glyphs[name_of(cell.odd_or_main_scheme)], style=colour_of(cell.odd_or_main_scheme))


def _mark(cell: Cell) -> Text:
    level = cell.severity
    return Text(SEVERITY_MARKS[level], style=f"bold {SEVERITY_COLOURS[level]}") if level else Text(" ")


def explanation_text(explanation: Diagnosis) -> RenderableType:
    lines: list[RenderableType] = [Text(explanation.verdict, style="bold")]
    for cause in explanation.causes:
        lines += [
            "",
            Text(printable(cause.evidence), style=SEVERITY_COLOURS["error"]),
            indented(Text(printable(cause.message))),
        ]
        lines += _fix(cause.remedy)
    if explanation.error and not explanation.causes:
        lines += ["", Text(printable(explanation.error))]
    if explanation.notes or explanation.command:
        lines += ["", *(Text(printable(note)) for note in explanation.notes)]
    if explanation.command:
        lines.append(unbroken(f"launch: {explanation.command}", "dim"))
    if explanation.repair_command:
        lines += ["", unbroken(f"repair: {explanation.repair_command}")]
    if explanation.ask:
        lines += ["", "Ask the reporter for:", *(indented(Text(question)) for question in explanation.ask)]
    return Lines(*lines)
