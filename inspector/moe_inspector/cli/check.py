from enum import StrEnum
from typing import Annotated

import typer

from moe_inspector import api
from moe_inspector.cli.options import Output, Revision, Source
from moe_inspector.cli.output import emit, emit_rich
from moe_inspector.cli.progress import progress_bar
from moe_inspector.cli.targets import Engine, EngineFlags, Env, Gpu, Launch, build_target


class Format(StrEnum):
    text = "text"
    json = "json"
    markdown = "markdown"
    html = "html"


def check(
    source: Source,
    engine_flags: EngineFlags = None,
    engine: Engine = None,
    gpu: Gpu = None,
    tp: Annotated[int | None, typer.Option(help="Tensor-parallel size.")] = None,
    ep: Annotated[int | None, typer.Option(help="Expert-parallel size.")] = None,
    env: Env = None,
    launch: Launch = None,
    values: Annotated[bool, typer.Option("--values", help="Also read the scale tensors and check them.")] = False,
    format: Annotated[Format, typer.Option(help="How to print the report.")] = Format.text,
    output: Output = None,
    revision: Revision = None,
) -> None:
    """Find what is wrong with a checkpoint, by itself or as an engine would load it."""
    target = build_target(engine, gpu, tp, ep, env, launch, engine_flags)
    checkpoint = api.open(source, revision=revision)
    with progress_bar("Reading scales", wanted=values) as progress:
        report = api.check(checkpoint, target, values=values, progress=progress)
    if format is Format.json:
        emit(report.to_json() + "\n", output)
    elif format is Format.markdown:
        emit(report.to_markdown(), output)
    elif format is Format.html:
        emit(report.to_html() + "\n", output)
    else:
        from moe_inspector.render.text import report_text

        emit_rich(report_text(report), output)
    raise typer.Exit(0 if report.ok else 1)
