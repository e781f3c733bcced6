"""A whole `moe-inspector check` against a process that only lists the tensors with huggingface_hub.

Both read DeepSeek-V3 FP8 as sparse shards, and then the same model with ten times the experts.
Exits 1 if a target is missed. Linux and macOS.
"""

import argparse
import json
import math
import os
import platform
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

SHARDS = 163
MAX_MEGABYTES = 150
MAX_GROWTH = 12
PEER = """
import sys
from huggingface_hub import get_local_safetensors_metadata
print(len(get_local_safetensors_metadata(sys.argv[1]).weight_map))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def build(folder: Path, scale: int) -> None:
    import moe_inspector as mi
    from moe_inspector.model.storage import DTYPE_BITS

    sample = mi.open("sample:deepseek-v3-fp8")
    experts = sample.architecture.experts
    tensors = {}
    for name, entry in sample.contents.tensors.items():
        head, is_routed, tail = name.partition(".experts.")
        if is_routed:
            expert, _, rest = tail.partition(".")
            for copy in range(int(expert), scale * experts, experts):
                tensors[f"{head}.experts.{copy}.{rest}"] = entry.dtype, entry.shape
        elif ".mlp.gate." in name:
            tensors[name] = entry.dtype, (scale * experts, *entry.shape[1:])
        else:
            tensors[name] = entry.dtype, entry.shape
    names, homes, total = sorted(tensors), {}, 0
    for shard in range(SHARDS):
        file, header, end = f"model-{shard + 1:05}-of-{SHARDS:05}.safetensors", {}, 0
        for name in names[shard * len(names) // SHARDS : (shard + 1) * len(names) // SHARDS]:
            dtype, shape = tensors[name]
            start, end = end, end + math.prod(shape) * DTYPE_BITS[dtype] // 8
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
            homes[name] = file
        raw = json.dumps({"__metadata__": {"format": "pt"}} | header, separators=(",", ":")).encode()
        with (folder / file).open("wb") as out:
            out.write(len(raw).to_bytes(8, "little") + raw)
            out.truncate(8 + len(raw) + end)
        total += end
    index = {"metadata": {"total_size": total}, "weight_map": homes}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))
    (folder / "config.json").write_text(json.dumps(sample.config | {"n_routed_experts": scale * experts}))
    print(len(names))


def measure(command: list[str], env: dict[str, str]) -> Cost:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=env)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(command)} exited with {process.returncode}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6)


def compare(scale: int, rounds: int, env: dict[str, str]) -> tuple[Cost, Cost]:
    with tempfile.TemporaryDirectory() as folder:
        # Built in another process, because a child's peak memory starts from its parent's.
        count = int(subprocess.check_output([sys.executable, __file__, "--build", folder, str(scale)]))
        commands = {
            "moe-inspector check": [str(Path(sys.executable).with_name("moe-inspector")), "check", folder],
            "huggingface_hub": [sys.executable, "-c", PEER, folder],
        }
        runs = [[measure(command, env) for command in commands.values()] for _ in range(rounds)]
    ours, peer = (Cost(*map(min, zip(*costs, strict=True))) for costs in zip(*runs, strict=True))
    for name, cost in zip(commands, (ours, peer), strict=True):
        print(f"{count:>9,} tensors  {name:<20} {cost.seconds:6.2f} s CPU {cost.megabytes:6.0f} MB", flush=True)
    return ours, peer


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    cpu = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    software = f"Python {platform.python_version()}, huggingface_hub {version('huggingface_hub')}"
    return f"{cpu}, {os.cpu_count()} logical cores, {platform.system()}, {software}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="runs of each command; the minimum counts")
    parser.add_argument("--build", nargs=2, metavar=("FOLDER", "SCALE"), help="only write the checkpoint")
    args = parser.parse_args()
    if args.build:
        build(Path(args.build[0]), int(args.build[1]))
        return 0
    print(machine())
    with tempfile.TemporaryDirectory() as bytecode:
        # Both sides run from bytecode, as after `pip install`. One more round is there to write it.
        env = os.environ | {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        ours, peer = compare(1, args.rounds + 1, env)
        large, _ = compare(10, math.ceil(args.rounds / 3), env)
    targets = {
        "CPU time over huggingface_hub's": (ours.seconds / peer.seconds, 1),
        "peak memory in MB": (ours.megabytes, MAX_MEGABYTES),
        "growth in CPU time": (large.seconds / ours.seconds, MAX_GROWTH),
        "growth in memory": (large.megabytes / ours.megabytes, MAX_GROWTH),
    }
    for name, (value, limit) in targets.items():
        print(f"{name}: {value:.2f} (limit {limit}){' MISSED' * (value > limit)}")
    return any(value > limit for value, limit in targets.values())


if __name__ == "__main__":
    sys.exit(main())
