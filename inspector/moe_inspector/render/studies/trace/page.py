"""A trace as HTML: whole for a notebook's output, and in parts for the Trace tab."""

import math

from markupsafe import Markup

from moe_inspector.findings.exhibits import Series
from moe_inspector.forward.records import LayerRow, Measurements, OutputError
from moe_inspector.model import Module
from moe_inspector.render.base.html import fragment, note_html, stylesheet
from moe_inspector.render.studies.trace import words
from moe_inspector.render.studies.trace.words import number, percent
from moe_inspector.studies.trace import busiest_expert, check_command


def trace_snippet(trace: Measurements) -> str:
    """A trace as an HTML fragment with its styles. It needs no script."""
    parts = (summary_html(trace, live=False), fragment("trace_pictures", series=_series(trace)), details_html(trace))
    return f'<style>{stylesheet()}</style><div class="mi">{"".join(parts)}</div>'


def summary_html(trace: Measurements, *, live: bool = True, linked: bool = False, has_values: bool = False) -> str:
    """The headline numbers, which layer hurts, and what to do about it. `has_values` if the Map has checked them."""
    tiles = Markup(fragment("tiles", tiles=_tiles(trace), notes=[]))
    where = {"live": live, "linked": linked, "has_values": has_values}
    return fragment("trace", trace=trace, words=words, tiles=tiles, command=check_command(trace), **where)


def details_html(trace: Measurements) -> str:
    """The notes, and the table by layer, folded."""
    columns = words.columns(trace)
    headings = ["layer", *(column.heading for column in columns), ""]
    rows = [[row.layer, *(column.cell(row) for column in columns), words.mark(trace, row)] for row in trace.layers]
    notes = [f"Traced {words.question(trace)}.", *trace.notes]
    return fragment("trace_details", notes=notes, headings=headings, rows=rows, note=words.legend(trace))


def picked_html(trace: Measurements, row: LayerRow | None, module: Module | None) -> str:
    """The figures of the selected module's layer and expert, or else how to select one."""
    if row is None or module is None:
        which = "worst" if words.compares(trace) else "busiest"
        return note_html(f"Click a layer to select its {which} expert, or a cell of the map for any other.")
    figures = [f"{column.heading} {cell}" for column in words.columns(trace)[:3] if (cell := column.cell(row))]
    expert = module.expert if module.role == "routed" else None
    ranks = [rank for rank, id in (("worst", row.worst_expert), ("busiest", busiest_expert(row))) if id == expert]
    about = "" if expert is None else words.about_expert(row, expert)
    return fragment("trace_picked", row=row, module=module, figures=figures, ranks=ranks, about=about)


def links_html(row: LayerRow | None, requant_link: str) -> str:
    """Buttons that open the other tabs on what is selected in this layer."""
    links = [("Requant", requant_link), ("Bits", "Show bits")] * (row is not None)
    return fragment("links", links=links + [("Routing", "Show its routing")] * bool(row and row.loads))


def output_error_html(error: OutputError | str) -> str:
    """What a requant does to an expert's output, or the sentence that says why it was not measured."""
    if isinstance(error, str):
        return note_html(error)
    meaning = "The relative error of the expert's output, on the traced tokens that reached it, when {} requantized."
    tiles = [
        ("output error from this matrix", percent(error.this_matrix), meaning.format("only this matrix is")),
        ("output error from the whole expert", percent(error.whole_expert), meaning.format("all its matrices are")),
        ("traced tokens that reached it", f"{error.tokens:,}", "The fewer they are, the less the errors say."),
    ]
    return fragment("tiles", tiles=tiles, notes=[])


def _tiles(trace: Measurements) -> list[tuple[str, str, str]]:
    perplexity = number(trace.perplexity, 4)
    surprise = "How surprised the model is by the text. Lower is better."
    if words.compares(trace):
        change = f" ({change})" if (change := words.perplexity_change(trace)) else ""
        return [
            ("same next token", percent(trace.top1_agreement), "Positions at which both find the same one likeliest."),
            ("KL divergence", number(trace.kl), "From the original's next token, in nats a token. 0 is no change."),
            ("perplexity", perplexity + change, surprise),
            ("the original's perplexity", number(trace.original_perplexity, 4), surprise),
        ]
    loads = [load for row in trace.layers for load in row.loads]
    tiles = [("perplexity", perplexity, surprise)]
    if peak := max(trace.layers, key=lambda row: math.inf if math.isnan(row.peak) else row.peak, default=None):
        value = f"{number(peak.peak)}, in layer {peak.layer}"
        tiles.append(("largest activation", value, "FP16 holds up to 65,504."))
    reached = f"{sum(map(bool, loads)):,} of {len(loads):,}"
    return tiles + [("experts reached", reached, "The trace says nothing of the others.")] * bool(loads)


def _series(trace: Measurements) -> list[Series]:
    def series(measure: str, values: list[float | None], *, is_logarithmic: bool = False) -> Series:
        known = {row.layer: value for row, value in zip(trace.layers, values, strict=True) if value is not None}
        return Series(
            caption=f"{measure} by layer",
            axis="layer",
            measure=measure,
            places=tuple(known),
            values=tuple(known.values()),
            odd=(trace.worst_layer.layer,) if trace.worst_layer else (),
            is_logarithmic=is_logarithmic,
        )

    def hundredfold(name: str) -> list[float | None]:
        return [None if (share := getattr(row, name)) is None else 100 * share for row in trace.layers]

    if words.compares(trace):
        names = ("added_error", "carried_error", "rerouted")
        drawn = [series(f"{name.replace('_', ' ')}, %", hundredfold(name)) for name in names]
    else:
        drawn = [series(n, [getattr(row, n) for row in trace.layers], is_logarithmic=True) for n in ("rms", "peak")]
    return [each for each in drawn if any(each.values)]
