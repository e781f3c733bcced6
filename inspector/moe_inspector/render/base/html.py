"""HTML for the widgets and for pages. Every value is escaped, so a source's strings stay text."""

from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from moe_inspector.engines.common.sentences import expected_sentence
from moe_inspector.model.printable import printable
from moe_inspector.render.base import palette, summary
from moe_inspector.render.base.exhibits import layout


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_without_control_characters,
    )
    environment.globals |= {
        "summary": summary,
        "palette": palette,
        "exhibits": layout,
        "expected_sentence": expected_sentence,
    }
    return environment


def _without_control_characters(value: Any) -> Any:
    return value if isinstance(value, Markup) else "\n".join(map(printable, str(value).split("\n")))


def fragment(template: str, /, **values: Any) -> str:
    """Render the HTML template of this name with these values."""
    return _environment().get_template(f"{template}.html").render(values)


def note_html(note: str) -> str:
    """A quiet line, as a status shows it. An empty note gives nothing."""
    return fragment("status", busy="", error="", note=note)


@cache
def stylesheet() -> str:
    return (files(__package__) / "templates" / "style.css").read_text(encoding="utf-8")
