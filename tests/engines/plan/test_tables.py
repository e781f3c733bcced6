"""The reader of the engines' tables, and what has to hold for every row, also one that no other test reaches."""

import dataclasses
import re
from pathlib import Path
from string import Formatter

import pytest
from msgspec import Struct, structs

import moe_inspector as mi
from moe_inspector.engines.common.sentences import expected_sentence
from moe_inspector.engines.plan.config_reading import ConfigReader
from moe_inspector.engines.plan.effects import Division, Need, Problem, Unchecked
from moe_inspector.engines.plan.records import Buffer
from moe_inspector.engines.plan.tables import FactName, FirstOf, Row, below, fact, has, not_, read_table, rows_of, when
from moe_inspector.engines.sglang import gates, method
from moe_inspector.engines.verdict.judge import ENGINES
from moe_inspector.engines.vllm.backends import EXPERT_KIND, REASON_TO_REFUSE
from moe_inspector.engines.vllm.quark import WHY_UNKNOWN
from moe_inspector.findings import Finding
from tests.logs import traceback

each_engine = pytest.mark.parametrize("engine", ENGINES.values(), ids=ENGINES)


def test_every_row_that_applies_counts_but_only_the_first_of_a_choice():
    table = (
        Row(when(bits={4, 8}, rocm=False), "a"),
        FirstOf(
            when(bits=not_(8)), Row(when(flags=has("x", "y")), "b"), Row(when(bits=below(5)), "c"), Row(when(), "d")
        ),
        FirstOf(when(rocm=True), Row(when(), "e")),
        Row(when(flags=True), "f"),
    )
    assert "".join(read_table(table, {"bits": 4, "rocm": None, "flags": ["z"]})) == "acf"
    assert "".join(read_table(table, {"bits": 8, "rocm": True, "flags": []})) == "e"


def test_facts_are_filled_in_once_and_the_source_becomes_the_citation():
    table = [Row(when(), Need(fact("block"), "the {name}", "{{size}} of {block}"), source="{file}::f")]
    [need] = read_table(table, {"block": 128, "name": "{block}", "file": "a.py"})
    assert need == Need(128, "the {block}", "{size} of 128", citation="a.py::f")


def tables_of(engine):
    choices = {
        "sglang": [*method.DETECTED, *method.QUANTIZES_ONLINE, *method.FLAG_AGREES, *method.RUNNER],
        "vllm": [*EXPERT_KIND, *REASON_TO_REFUSE, *WHY_UNKNOWN],
    }[engine.command_line.name]
    conditions = [row for model in engine.models if getattr(model, "gate", None) for row in model.gate.conditions]
    return [
        *engine.startup,
        *engine.reader_changes,
        *engine.fusion,
        *engine.buffers,
        *engine.remedies,
        *choices,
        *conditions,
    ]


def facts_named_in(value):
    if isinstance(value, Row | FirstOf):
        return set(value.conditions) | facts_named_in(value.effects if isinstance(value, Row) else value.rows)
    if isinstance(value, str):
        return {field.partition(".")[0] for _, field, _, _ in Formatter().parse(value) if field}
    if isinstance(value, FactName):
        return {value.name}
    members = (
        structs.astuple(value) if isinstance(value, Struct) else value.values() if isinstance(value, dict) else value
    )
    return set().union(*map(facts_named_in, members)) if isinstance(value, Struct | dict | list | tuple) else set()


def facts_asked_in_code():
    sources = Path(mi.__file__).parent.glob("engines/*/*.py")
    return {
        name for file in sources for name in re.findall(r'(?:\bit|situation|launch\))\["(\w+)"\]', file.read_text())
    }


def facts_of(engine):
    return set(engine.facts) | set(vars(engine.general_model))


@each_engine
def test_every_fact_that_a_row_names_is_defined(engine):
    assert facts_named_in(tables_of(engine)) - facts_of(engine) == set()


def test_every_fact_that_code_asks_for_is_defined_and_every_fact_is_used():
    in_rows = facts_named_in([tables_of(engine) for engine in ENGINES.values()])
    assert facts_asked_in_code() - set().union(*map(facts_of, ENGINES.values())) == set()
    assert {name for engine in ENGINES.values() for name in engine.facts} - in_rows - facts_asked_in_code() == set()


def test_every_gate_is_some_models():
    used = [row for model in ENGINES["sglang"].models if model.gate for row in model.gate.conditions]
    named = {name: value for name, value in vars(gates).items() if isinstance(value, Row | FirstOf)}
    assert [name for name, value in named.items() if value not in used] == []


@each_engine
def test_every_change_names_a_field(engine):
    for table, record in ((engine.buffers, Buffer), (engine.reader_changes, ConfigReader)):
        changed = {
            key for row in rows_of(table) for effect in row.effects if isinstance(effect, dict) for key in effect
        }
        assert changed
        assert changed <= {field.name for field in dataclasses.fields(record)}


@each_engine
def test_every_claim_is_cited_and_every_error_has_a_step(engine):
    effects = [effect for row in rows_of(tables_of(engine)) for effect in row.effects]
    claims = [effect for effect in effects if isinstance(effect, Problem | Need | Division)]
    assert len(claims) > 40
    assert [claim for claim in claims if not re.fullmatch(r"\{[\w.]+\}|[\w/{}]+\.py::[\w.]+", claim.citation)] == []
    errors = [claim for claim in claims if isinstance(claim, Problem) and claim.outcome != "fallback"]
    assert [error for error in errors if not isinstance(error.fix, FactName) and not error.fix.steps] == []
    assert all(effect.what for effect in effects if isinstance(effect, Unchecked))


class AnyFacts(dict):
    """A model's own facts, and a number for each of the others."""

    def __missing__(self, name):
        return 4


def crash_texts(engine):
    """Each error that the engine's tables and records can predict, with the place that raises it."""
    for model in engine.models:
        gate, keys = getattr(model, "gate", None), getattr(model, "required_keys", ())
        facts = AnyFacts(vars(model), model_file=model.loader.partition("::")[0], missing_key=next(iter(keys), None))
        facts["loader"] = getattr(model, "joins_attention", False) and model.loader  # Only that row cites it.
        facts["too_many_error"] = gate and gate.too_many.format(count=2)
        for row in rows_of([*engine.startup, *engine.fusion, *engine.buffers]):
            for effect in row.effects:
                crashes = (
                    isinstance(effect, Problem | Need | Division) and getattr(effect, "outcome", "crash") == "crash"
                )
                if (
                    crashes
                    and effect.expect
                    and all(map(facts.__getitem__, facts_named_in([effect.expect, effect.citation])))
                ):
                    yield effect.expect.format_map(facts).format(size=192), effect.citation.format_map(facts)
        texts = [model.stray_gate_up, model.stray_expert_text, model.stray_text]
        yield from ((text.format(name="a.weight_scale"), model.loader) for text in texts if text)
    for reader in engine.readers.values():
        yield from ((text, reader.citation) for text in (reader.linear_conflict, reader.expert_conflict) if text)
    yield "AssertionError", engine.linear_loader


@each_engine
def test_no_expected_error_is_shown_in_mid_sentence(engine):
    broken_off = re.compile(r"^(is|are|must|does|has|to|not|only) |\b(by|of|for|the|only|requires|supports|in)$")
    parts = {text for text, _ in crash_texts(engine)}
    shown = {part: expected_sentence(Finding(rule="", severity="error", message="", expect=part)) for part in parts}
    assert len(list(filter(broken_off.search, parts))) > 10
    assert [whole for part, whole in shown.items() if part not in whole or broken_off.search(whole)] == []


def test_an_expected_error_has_the_findings_numbers():
    report = mi.check("sample:deepseek-v3-fp8", mi.Target(engine="sglang", gpu="h100", tp=32))
    assert "576 is not divisible by weight quantization block_n = 128." in report.to_markdown()


@each_engine
def test_explain_recognises_every_crash_text_that_check_can_predict(engine):
    texts = set(crash_texts(engine))
    assert len(texts) > 60
    assert sorted(text for text, _ in texts if not mi.explain(text).causes) == []

    def is_known_by_its_frame(text, citation):
        file, _, function = citation.partition("::")
        causes = mi.explain("\n".join(traceback(text, file, function.rpartition(".")[2]))).causes
        return causes and "guess" not in causes[0].message

    bare = [(text, citation) for text, citation in texts if text in ("AssertionError", "KeyError")]
    assert bare
    assert [each for each in bare if not is_known_by_its_frame(*each)] == []
