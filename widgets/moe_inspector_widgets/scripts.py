"""The files that the widgets send to the page."""

from pathlib import Path


def static(name: str) -> str:
    return (Path(__file__).parent / "static" / name).read_text(encoding="utf-8")


def module(*names: str, render: str = "render") -> str:
    """The JavaScript module of a widget that these files draw. It also works if it is slow to load."""
    return "\n".join(
        [*map(static, ("late.js", "keys.js", *names)), f"export default {{ initialize, render: {render} }};"]
    )
