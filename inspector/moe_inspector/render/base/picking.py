"""What a click on a cell of the maps opens, and what is then shown beside them."""

from typing import NamedTuple

from moe_inspector.findings import Finding
from moe_inspector.model import Group, Module
from moe_inspector.render.base.maps import ROWS, Cell, Layer, LayerMap, place_of


class Details(NamedTuple):
    """A chosen module, with the others in its cell and the findings about that cell."""

    module: Module
    heading: str
    groups: list[Group]
    findings: list[Finding]


def group_to_open(cell: Cell, expert: int | None = None) -> Group:
    """The first of the cell's modules that a finding is about, or else its first. It holds `expert`, if given."""
    for blamed in (group for finding in cell.findings for group in finding.groups):
        name = blamed.name_of("*")
        for group in (group for group in cell.groups if group.name_of("*") == name):
            # A finding may be about a few of a group's experts.
            ids = tuple(sorted(set(group.ids) & set(blamed.ids)))
            if not group.ids:
                return group
            if ids and (expert is None or expert in ids):
                return group.narrowed(ids)
    return cell.groups[0]


def expert_cell_of(experts: dict[Layer, list[Cell | None]], module: Module) -> tuple[int, int] | None:
    """The (x, y) of a routed expert on the map of experts."""
    role, layer = place_of(module)
    if role != "routed" or module.expert is None or module.expert >= len(experts.get(layer, ())):
        return None
    return module.expert, list(experts).index(layer)


def details_of(grid: LayerMap, experts: dict[Layer, list[Cell | None]], module: Module) -> Details:
    role, layer = place_of(module)
    cell = grid.cells.get((role, layer), Cell())
    if spot := expert_cell_of(experts, module):
        own = experts[layer][spot[0]] or Cell()
        heading, findings = f"routed expert {module.expert}, {layer}", own.findings
    else:
        heading, findings = f"{ROWS[role]}, {layer}", cell.findings
    groups = sorted(cell.groups, key=lambda group: bool(group.ids) and module.expert not in group.ids)
    return Details(module, heading, groups, list({id(finding): finding for finding in findings}.values()))
