"""A fix: the steps to take in order, and perhaps another way to the same end."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from moe_inspector.findings.steps.base import Manual, ModuleStep, Step
from moe_inspector.findings.steps.tensors import Requantize
from moe_inspector.model import Scheme

NO_FIX = "None is needed."


class Fix(Struct, frozen=True):
    """With no steps, it says that nothing has to be done."""

    steps: tuple[Step, ...] = ()
    alternative: tuple[Step, ...] = ()
    """Steps to take in place of those."""
    note: str = ""
    """What else the reader should know, such as an error that the steps leave."""

    @staticmethod
    def of(*steps: Step, alternative: Iterable[Step] = (), note: str = "") -> "Fix":
        return Fix(steps, tuple(alternative), note)

    @staticmethod
    def by_hand(instruction: str) -> "Fix":
        return Fix((Manual(instruction),))

    @property
    def text(self) -> str:
        """The whole fix on one line."""
        other = f"Or: {_numbered(self.alternative)}" if self.alternative else ""
        return " ".join(filter(None, [_numbered(self.steps) or NO_FIX, other, self.note]))

    @property
    def ways(self) -> list[tuple[str, tuple[Step, ...]]]:
        """The lists of steps to show, each with its heading."""
        return [(heading, steps) for heading, steps in (("Fix", self.steps), ("Or", self.alternative)) if steps]

    @property
    def requantizes(self) -> bool:
        """Whether either way requantizes modules, so that its cost is worth measuring."""
        return self.requantizes_to is not None

    @property
    def requantizes_to(self) -> Scheme | None:
        schemes = (step.scheme for step in (*self.steps, *self.alternative) if isinstance(step, Requantize))
        return next((scheme for scheme in schemes if scheme.quantized), None)

    def for_modules(self, modules: Iterable[str]) -> "Fix":
        """The same fix, in which each step that names no modules yet applies to these."""

        def filled(step: Step) -> Step:
            return replace(step, modules=tuple(modules)) if isinstance(step, ModuleStep) and not step.modules else step

        return Fix(tuple(map(filled, self.steps)), tuple(map(filled, self.alternative)), self.note)


def _numbered(steps: tuple[Step, ...]) -> str:
    return " ".join(f"{number}. " * (len(steps) > 1) + step.text for number, step in enumerate(steps, 1))
