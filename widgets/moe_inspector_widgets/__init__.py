"""Jupyter widgets for moe-inspector: `Inspector(source)`, and each of its panels for use alone."""

from moe_inspector_widgets.inspector import Inspector
from moe_inspector_widgets.panels.diff import DiffPanel
from moe_inspector_widgets.panels.launch import LaunchPanel
from moe_inspector_widgets.panels.map import MapPanel
from moe_inspector_widgets.panels.requant import RequantPanel
from moe_inspector_widgets.panels.routing import RoutingPanel
from moe_inspector_widgets.panels.sweep import SweepPanel
from moe_inspector_widgets.panels.triage import TriagePanel

__all__ = [
    "DiffPanel",
    "Inspector",
    "LaunchPanel",
    "MapPanel",
    "RequantPanel",
    "RoutingPanel",
    "SweepPanel",
    "TriagePanel",
]
