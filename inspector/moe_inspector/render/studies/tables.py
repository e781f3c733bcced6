"""Small tables that go with a study's figures."""

from moe_inspector.codecs.recipes import RECIPES
from moe_inspector.render.base.html import fragment
from moe_inspector.render.studies.requant import version_name
from moe_inspector.render.studies.sweep import decibels
from moe_inspector.studies.requant import RequantStudy, Version
from moe_inspector.studies.routing import Routes, RoutingStudy
from moe_inspector.studies.split import split_for


def overlay_table(study: RequantStudy) -> str:
    """An HTML table that compares the versions' errors. It is empty unless there are several."""
    if len(study.versions) < 2:
        return ""
    by_recipe = study.by_recipe

    def line(version: Version) -> list[str]:
        figures, recipe = version.figures, version.recipe
        clipped = "" if version.clipped is None else f"{version.clipped / max(figures.weights, 1):.2%}"
        last = (RECIPES[recipe].summary if recipe else "") if by_recipe else f"{version.bits_per_weight:.2f}"
        return [version_name(study, version), decibels(figures), f"{figures.gain:.4f}", clipped, last]

    headings = ["recipe" if by_recipe else "format", "SQNR", "gain", "clipped", "" if by_recipe else "bits a weight"]
    notes = ["All but the stored matrix are made from the original."] * bool(study.against)
    notes += ["Read the gain too: when all weights shrink a little, SQNR hardly shows it."] * by_recipe
    return fragment("table", headings=headings, rows=list(map(line, study.versions)), note=" ".join(notes))


def split_table(study: RequantStudy, tp: int, ways: int) -> str:
    """An HTML table of the shapes of the codes and scales: whole, and on one of `tp` ranks that cut it `ways` ways."""
    source, result = study.baseline, study.subject.matrix
    split = split_for(result, study.module, ways)
    whole = [("stored", result)] if study.against else [("stored", source), ("converted", result)]
    rows: list[tuple[object, ...]] = [
        (f"{name}, {m.scheme}", list(m.codes.shape), "none" if m.scales is None else list(m.scales.shape))
        for name, m in whole
    ]
    scales = "none" if result.scales is None else split.scales
    rows += [
        (f"then one rank of {tp}", *(("cannot be cut", split.problem) if split.problem else (split.codes, scales)))
    ]
    notes = ["4-bit codes are two to a byte."] * (result.scheme.bits == 4)
    notes += [f"This matrix is {f'cut only {ways} ways' if ways > 1 else 'kept whole'}."] * (ways != tp)
    return fragment("table", headings=["", "codes", "scales"], rows=rows, note=" ".join(notes))


def shared_columns_table(study: RoutingStudy) -> str:
    """An HTML table of one token's correct route beside the faulty `last_column_only` one, or "" without that."""
    if study.last_column_only is None:
        return ""
    experts, top_k, shared = len(study.load), study.router.routing.top_k, study.router.routing.shared

    def first_token(routes: Routes) -> list[str]:
        ids, weights = routes.ids[0].tolist(), routes.weights[0].tolist()
        names = [f"shared expert {id - experts}" if id >= experts else f"routed expert {id}" for id in ids]
        routed = f"{', '.join(map(str, ids[:top_k]))}; their weights add up to {sum(weights[:top_k]):.2f}"
        return [routed, *(f"{names[at]}, weight {weights[at]:.2f}" for at in range(top_k, top_k + shared))]

    return fragment(
        "table",
        title=f"Which experts run for the first token, when its {shared} shared experts are fused with the routed ones",
        headings=[
            "implementation",
            f"its {top_k} routed experts",
            *(f"the column for shared expert {each}" for each in range(shared)),
        ],
        rows=[("correct", *first_token(study.routes)), ("last column only", *first_token(study.last_column_only))],
        note="TopK adds a column for each fused shared expert. Code that was written for one fills only the last, "
        "with one of them picked at random, and leaves the others to routed experts that should not run.",
    )
