"""Jupyter widgets for moe-inspector: `Inspector(source)`, and each of its panels for use alone."""

from moe_inspector_widgets.exercise import Exercise
from moe_inspector_widgets.inspector import Inspector
from moe_inspector_widgets.panels.bits import BitsPanel
from moe_inspector_widgets.panels.block import BlockPanel
from moe_inspector_widgets.panels.diff import DiffPanel
from moe_inspector_widgets.panels.launch import LaunchPanel
from moe_inspector_widgets.panels.map import MapPanel
from moe_inspector_widgets.panels.number import NumberPanel
from moe_inspector_widgets.panels.packing import PackingPanel
from moe_inspector_widgets.panels.repair import RepairPanel
from moe_inspector_widgets.panels.requant import RequantPanel
from moe_inspector_widgets.panels.routing import RoutingPanel
from moe_inspector_widgets.panels.sweep import SweepPanel
from moe_inspector_widgets.panels.trace import TracePanel
from moe_inspector_widgets.panels.triage import TriagePanel

__all__ = [
    "BitsPanel",
    "BlockPanel",
    "DiffPanel",
    "Exercise",
    "Inspector",
    "LaunchPanel",
    "MapPanel",
    "NumberPanel",
    "PackingPanel",
    "RepairPanel",
    "RequantPanel",
    "RoutingPanel",
    "SweepPanel",
    "TracePanel",
    "TriagePanel",
]
