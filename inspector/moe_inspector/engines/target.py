"""An engine, a GPU and the way that it is launched."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from moe_inspector.engines.commands import parse_command, split_words
from moe_inspector.engines.engine import Engine, find_engine
from moe_inspector.engines.flags import Given
from moe_inspector.engines.gpus import Gpu, find_gpu
from moe_inspector.model.errors import UsageError

_MAX_RANKS = 4096


@dataclass(frozen=True, init=False)
class Target:
    """Where a checkpoint is to run.

    `flags` are the engine's own, and `env` its variables. `tp` and `ep` may be given there instead, and are then
    taken out of `flags`. For vLLM, `ep` is 1 or tp x dp. Options that contradict each other raise `Error`.
    """

    engine: str
    gpu: str
    tp: int
    ep: int
    flags: tuple[str, ...]
    env: Mapping[str, str] = field(hash=False)

    def __init__(
        self,
        *,
        engine: str,
        gpu: str,
        tp: int | None = None,
        ep: int | None = None,
        flags: Sequence[str] | str = (),
        env: Mapping[str, object] | None = None,
    ) -> None:
        program = find_engine(engine)
        given = list(program.flags.parse(split_words(flags) if isinstance(flags, str) else list(map(str, flags))))
        options = {flag.name: flag.value for flag in given if flag.name}
        switches = [flag.name for flag in given if flag.name in (program.ep_flag, f"no-{program.ep_flag}")]
        if switches and switches[-1] != program.ep_flag:  # The last one wins.
            options.pop(program.ep_flag, None)
        given = [flag for flag in given if flag.name != f"no-{program.ep_flag}"]
        tp = _agreed("tp", tp, _count(options, program.tp_flag))
        vars(self).update(
            engine=program.name,
            gpu=find_gpu(gpu).name,
            tp=tp,
            ep=_expert_parallelism(program, options, tp, ep),
            flags=_words(flag for flag in given if flag.name not in (program.tp_flag, program.ep_flag)),
            env={str(name): str(value) for name, value in (env or {}).items()},
        )

    @classmethod
    def from_command(cls, text: str, *, gpu: str) -> "Target":
        """From a pasted command, with any variables in front, line breaks, or `docker run` around it."""
        engine, arguments, env = parse_command(text)
        # Other variables are no business of ours, and may hold a token.
        ours = {name: value for name, value in env.items() if name in find_engine(engine).variables}
        return cls(engine=engine, gpu=gpu, flags=arguments, env=ours)

    @property
    def version(self) -> str:
        return self._program.version

    def command(self, source: str | None = None) -> str:
        """The command that launches this target. `source` serves if the flags name no model."""
        program = self._program
        kept = [flag for flag in self._flags() if flag.name not in program.model_flags]
        ep = [f"--{program.ep_flag}", *[str(self.ep)] * (not program.ep_is_switch)] * (self.ep > 1)
        words = [*program.launcher, self.model or source or "MODEL", f"--{program.tp_flag}", str(self.tp), *ep]
        words += _words(flag for flag in kept if flag.name != "api-key")
        return " ".join([*(f"{name}={shlex.quote(value)}" for name, value in self.env.items()), shlex.join(words)])

    @property
    def model(self) -> str | None:
        """The checkpoint that the flags name."""
        return next((flag.value for flag in self._flags() if flag.name in self._program.model_flags), None)

    def to_dict(self) -> dict[str, Any]:
        return {"engine": self.engine, "version": self.version, "gpu": self.gpu, "tp": self.tp, "ep": self.ep}

    def __str__(self) -> str:
        return f"{self._program.title} {self.version} on {self.gpu}, TP {self.tp}" + f", EP {self.ep}" * (self.ep > 1)

    @property
    def _program(self) -> Engine:
        return find_engine(self.engine)

    def _flags(self) -> list[Given]:
        return list(self._program.flags.parse(self.flags))


class Options:
    """A target as the engines' models read it."""

    def __init__(self, target: Target) -> None:
        self.target, self.engine = target, find_engine(target.engine)
        self.gpu: Gpu = find_gpu(target.gpu)
        self.given = list(self.engine.flags.parse(target.flags))
        self._values = {flag.name: flag.value for flag in self.given if flag.name}

    def has(self, *flags: str) -> bool:
        return any(flag in self._values for flag in flags)

    def text(self, flag: str, default: str = "") -> str:
        return (self._values.get(flag) or default).lower()

    def count(self, flag: str, default: int = 1) -> int:
        found = _count(self._values, flag, least=0 if default == 0 else 1)
        return default if found is None else found

    def json(self, flag: str) -> dict[str, Any]:
        """A flag's JSON object, with any keys that were given as --flag.key."""
        try:
            value = json.loads(self._values.get(flag) or "{}")
        except (ValueError, RecursionError) as error:
            raise UsageError(f"--{flag} is not valid JSON: {error}.") from None
        if not isinstance(value, dict):
            raise UsageError(f"--{flag} takes a JSON object.")
        return value | {k.removeprefix(f"{flag}."): v for k, v in self._values.items() if k.startswith(f"{flag}.")}

    def is_on(self, variable: str, default: str = "0") -> bool:
        return self.target.env.get(variable, default).lower() in ("1", "true")

    def expert_splits(self, tp: int) -> list[int]:
        """The EP sizes that go with this TP."""
        if self.engine.ep_is_switch:
            return sorted({1, tp * self.count(self.engine.dp_flag)})
        return [ep for ep in range(1, tp + 1) if tp % ep == 0]

    def unmodelled(self) -> list[str]:
        return [flag.words[0].partition("=")[0] for flag in self.given if flag.name is None]

    def changed(
        self,
        *,
        tp: int | None = None,
        ep: int | None = None,
        add: Sequence[str] = (),
        drop: Sequence[str] = (),
        env: Mapping[str, str | None] | None = None,
    ) -> Target:
        """The target with these differences. A variable set to None is taken out."""
        target = self.target
        kept = _words(flag for flag in self.given if (flag.name or "").partition(".")[0] not in drop or not flag.name)
        variables = {name: value for name, value in {**target.env, **(env or {})}.items() if value is not None}
        return Target(
            engine=target.engine,
            gpu=target.gpu,
            tp=tp or target.tp,
            ep=ep or target.ep,
            flags=(*kept, *add),
            env=variables,
        )


def _words(flags: Iterable[Given]) -> tuple[str, ...]:
    return tuple(word for flag in flags for word in flag.words)


def _count(options: Mapping[str, str | None], flag: str, least: int = 1) -> int | None:
    if (text := options.get(flag)) is None:
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 6 and least <= int(text) <= _MAX_RANKS):
        raise UsageError(f"--{flag} must be a whole number from {least} to {_MAX_RANKS}, not {text!r}.")
    return int(text)


def _agreed(name: str, argument: int | None, flag: int | None) -> int:
    if argument is not None and (type(argument) is not int or not 1 <= argument <= _MAX_RANKS):
        raise UsageError(f"{name} must be a whole number from 1 to {_MAX_RANKS}, not {argument!r}.")
    if argument is not None and flag is not None and argument != flag:
        raise UsageError(f"{name} is {argument}, but the engine's flags make it {flag}. Give only one of them.")
    return argument or flag or 1


def _expert_parallelism(program: Engine, options: Mapping[str, str | None], tp: int, ep: int | None) -> int:
    if not program.ep_is_switch:
        return _agreed("ep", ep, _count(options, program.ep_flag))
    ranks = tp * (_count(options, program.dp_flag) or 1)
    size = _agreed("ep", ep, ranks if program.ep_flag in options else None)
    if size not in (1, ranks):
        raise UsageError(f"In {program.title}, ep is 1 or tp x dp, which is {ranks}. It cannot be {size}.")
    return size
