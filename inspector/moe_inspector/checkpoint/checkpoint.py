"""An opened checkpoint."""

from dataclasses import replace
from functools import cached_property
from typing import Self

from msgspec import structs

from moe_inspector.checkpoint.grouping import Bundle, bundle
from moe_inspector.checkpoint.modules import Modules
from moe_inspector.checkpoint.roles import place
from moe_inspector.checkpoint.schemes import Resolver
from moe_inspector.dialects.declaration import UNKNOWN, Declaration
from moe_inspector.dialects.matching import BadPattern, Names
from moe_inspector.dialects.registry import read_declarations
from moe_inspector.families.blueprint import Blueprint
from moe_inspector.families.settings import Settings
from moe_inspector.families.sizes import read_architecture, read_routing
from moe_inspector.model import Group, MlpProjection, Module, NotFound, SourceError, Stack, whole_number
from moe_inspector.sources.bundled import is_sample
from moe_inspector.sources.configs import CONFIG
from moe_inspector.sources.contents import LOST, Contents, Json


class Checkpoint:
    """A checkpoint's config and tensor headers. `moe_inspector.open` makes one, and reads no weights to do so."""

    def __init__(self, contents: Contents, *, _before: "Checkpoint | None" = None) -> None:
        """`_before` is the checkpoint before an edit. What the edit has left alone is not worked out again."""
        self.contents = contents
        self.source = contents.label
        self.config = contents.configs.get(CONFIG, {})
        self.settings = Settings(self.config)
        self.architecture = read_architecture(self.settings)
        self.routing = read_routing(self.settings, self.architecture)
        self.blueprint = Blueprint(self.settings, self.architecture)
        self.has_headers = any(entry.dtype != LOST for entry in contents.tensors.values())
        self.has_weights = bool(contents.shards)
        self.declarations = read_declarations(contents.configs, self.settings, contents.tensors)
        # A declaration remembers which entries match which names.
        is_alike = _before and _before.declaration.role_defaults == self.declaration.role_defaults
        if _before and is_alike and _before.contents.configs is contents.configs:
            self.declarations = list(_before.declarations)
        keeps_tensors = _before is not None and _before.contents.tensors is contents.tensors
        self._bundles: list[Bundle] = _before._bundles if _before and keeps_tensors else list(bundle(contents.tensors))
        self.groups = self._resolve()
        self.modules = Modules(self.groups)

    def _resolve(self) -> list[Group]:
        if self.contents.tensors:
            placed = place(self._bundles, self.blueprint)
        elif not (placed := list(self.blueprint.groups())) and not self.contents.damage:
            raise SourceError(f"{self.source} holds no tensors, and no config that gives a number of layers.")
        try:
            return Resolver(placed, self.blueprint, self.declaration, self.contents).resolve()
        except BadPattern as error:
            self.declarations[0] = replace(
                self.declaration,
                default=UNKNOWN,
                role_defaults={},
                entries=Names(),
                skips=Names(),
                problem=str(error),
            )
            return Resolver(placed, self.blueprint, self.declaration, self.contents).resolve()

    @property
    def declaration(self) -> Declaration:
        """The quantization config that engines would use, where the checkpoint has several."""
        return self.declarations[0]

    @cached_property
    def parameters(self) -> int:
        """The number of parameters, with packed weights counted as if unpacked and each bank counted once."""
        return sum(group.parameters * group.count for group in self.groups)

    @cached_property
    def nbytes(self) -> int:
        return sum(group.nbytes * group.count for group in self.groups)

    @property
    def bits_per_weight(self) -> float | None:
        """All stored bits, scales included, per parameter. None unless every header was read."""
        is_whole = self.has_headers and all(entry.dtype != LOST for entry in self.contents.tensors.values())
        return 8 * self.nbytes / self.parameters if is_whole and self.parameters else None

    @property
    def unclassified(self) -> list[str]:
        """The name patterns of the language model's modules whose role we do not recognise."""
        return [group.pattern for group in self.groups if group.role == "other" and group.in_language_model]

    @property
    def model_path(self) -> str | None:
        """The path or Hub id that an engine could load. None for a snapshot, a lone config or a sample."""
        return self.source if self.has_weights and not is_sample(self.source) else None

    @property
    def routers(self) -> list[Group]:
        return [g for g in self.groups if g.role == "router" and g.is_matrix and g.in_language_model]

    def expert(self, layer: int, expert: int, projection: MlpProjection, *, stack: Stack = "main") -> Module:
        """One expert's gate, up or down (or gate_up, where they are fused), however the experts are laid out.

        `stack="draft"` reaches draft layers that are numbered from 0.
        """
        layer, expert = whole_number("layer", layer), whole_number("expert", expert)

        bank = self.architecture.bank_of(layer) if 0 <= layer < self.architecture.layers else None
        homes: list[tuple[Stack, int | None]] = [(stack, layer)]
        if stack == "main":
            homes.append(("draft", layer) if layer >= self.architecture.layers else ("bank", bank))
        routed = [g for g in self.groups if g.role == "routed" and (g.stack, g.layer) in homes]
        if not routed:
            raise NotFound(f"Layer {layer} of {self.source} has no routed experts in the {stack} stack.")
        for group in routed:
            is_half = group.projection == "gate_up" and projection in ("gate", "up")
            if (is_half or group.projection == projection) and expert in (group.ids or range(group.experts or 0)):
                shape = (group.shape[0] // 2, *group.shape[1:]) if is_half and group.shape else group.shape
                whole = group.member(expert)
                return structs.replace(whole, expert=expert, projection=projection, shape=shape, is_half=is_half)
        raise NotFound(f"Layer {layer} of {self.source} has no projection {projection!r} of expert {expert}.")

    def with_config(self, config: Json) -> Self:
        """The same tensors under another config.json."""
        return type(self)(replace(self.contents, configs=self.contents.configs | {CONFIG: config}), _before=self)

    def __repr__(self) -> str:
        sizes = self.architecture
        return f"<Checkpoint {self.source!r}: {sizes.layers} layers, {sizes.experts} experts>"
