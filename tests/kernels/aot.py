"""Compile a Triton kernel for GPUs that need not be present, and read what the compiler made of it.

The work happens in a subprocess, because a kernel imported for the interpreter cannot be compiled.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

TARGETS = {
    "sm_80": ("cuda", 80, 32),
    "sm_90": ("cuda", 90, 32),
    "sm_100": ("cuda", 100, 32),
    "gfx942": ("hip", "gfx942", 64),
    "gfx950": ("hip", "gfx950", 64),
}


@dataclass(frozen=True)
class Build:
    load_bits: list[int]
    """The widths of the loads from global memory, ascending."""
    registers: int
    spilled_bytes: int
    offset_bits: list[int]
    """The widths of the offsets added to the source, codes and scales pointers, ascending."""


def compile_ahead(kernel, signature, constants, *, divisible=(), targets=tuple(TARGETS), **options):
    """A Build for each target, by name.

    kernel: "package.module:function".
    signature: Triton's type for each run-time argument, such as {"codes_ptr": "*u8", "rows": "i32"}.
    constants: the value of each constexpr argument.
    divisible: the integer arguments that are multiples of 16. Pointers always are, as torch allocates them.
    options: launch options, such as num_warps.
    """
    if find_spec("triton") is None:
        pytest.skip("Triton is not installed")
    job = [kernel, signature, constants, list(divisible), list(targets), options]
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    child = subprocess.run([sys.executable, __file__, json.dumps(job)], env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    return {target: Build(**build) for target, build in json.loads(child.stdout.splitlines()[-1]).items()}


def _compile(kernel, signature, constants, divisible, targets, options):
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    module, name = kernel.split(":")
    function = getattr(import_module(module), name)
    types = {name: "constexpr" if name in constants else signature[name] for name in function.arg_names}
    attributes = {
        (position,): [["tt.divisibility", 16]]
        for position, (name, kind) in enumerate(types.items())
        if kind.startswith("*") or name in divisible
    }
    for target in targets:
        source = ASTSource(function, types, constants, attributes)
        code = triton.compile(source, target=GPUTarget(*TARGETS[target]), options=options).asm
        usage = _read_nvidia(code) if target.startswith("sm_") else _read_amd(code["amdgcn"])
        yield target, Build(**usage, offset_bits=_offset_bits(code["ttir"]))


def _offset_bits(ir):
    """Follow the matrix pointers through Triton's IR, where each value is defined before its use."""
    pointers, widths = {"%source_ptr", "%source_scales_ptr", "%codes_ptr", "%scales_ptr"}, set()
    for result, operation, operand, rest in re.findall(r"(%\w+) = tt\.(splat|broadcast|addptr) (%\w+)(.*)", ir):
        if operand in pointers:
            pointers.add(result)
            if operation == "addptr":
                widths.add(_number(r"i(\d+)>? loc", rest))
    return sorted(widths)


def _read_nvidia(code):
    from triton import knobs

    loads = re.findall(r"ld\.global\S*?(?:\.v(\d))?\.[bfsu](\d+)\s", code["ptx"])
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder, "kernel.cubin")
        binary.write_bytes(code["cubin"])
        usage = subprocess.check_output([knobs.nvidia.cuobjdump.path, "-res-usage", binary], text=True)
    return {
        "load_bits": sorted({int(lanes or 1) * int(bits) for lanes, bits in loads}),
        "registers": _number(r"REG:(\d+)", usage),
        "spilled_bytes": _number(r"STACK:(\d+)", usage),
    }


def _read_amd(assembly):
    unit_bits = {"byte": 8, "short": 16, "dword": 32}
    loads = re.findall(r"(?:global|buffer)_load_[us]?(byte|short|dword)(?:x(\d))?", assembly)
    return {
        "load_bits": sorted({unit_bits[unit] * int(lanes or 1) for unit, lanes in loads}),
        "registers": _number(r"\.vgpr_count:\s*(\d+)", assembly),
        "spilled_bytes": _number(r"\.private_segment_fixed_size:\s*(\d+)", assembly),
    }


def _number(pattern, text):
    return int(re.search(pattern, text)[1])


if __name__ == "__main__":
    print(json.dumps({target: asdict(build) for target, build in _compile(*json.loads(sys.argv[1]))}))
