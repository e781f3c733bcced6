"""The choices that a format leaves to the quantizer. They change the error, never the decoding."""

from dataclasses import dataclass
from typing import Literal

from moe_inspector.codecs.elements import FloatFormat


@dataclass(frozen=True)
class Recipe:
    """How a group's scale is chosen. Elements round to nearest in float32, with ties to the even code."""

    name: str
    scale_rule: Literal["floor", "even"]
    summary: str

    def doubling_point(self, element: FloatFormat) -> float:
        """With a group's largest magnitude as m x 2^p, 1 <= m < 2: the least m that doubles the scale."""
        if self.scale_rule == "floor":
            return 2.0
        return 2.0 - 2.0 ** -(element.mantissa_bits + 1)


RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe("ocp", "floor", "The scale follows the exponent of the group's largest magnitude."),
        Recipe("quark", "even", "The largest magnitude is rounded to the element's precision first."),
    )
}
