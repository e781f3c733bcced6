"""Time and memory of a full sweep of a local checkpoint. Exits 1 if it takes 1 GB or more beyond the imports.

python benchmarks/sweep.py [FOLDER] [--to FORMAT | --against FOLDER]
"""

import argparse
import resource
import sys
import time

import torch
from huggingface_hub import snapshot_download

import moe_inspector as mi

MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"
LIMIT_MB = 1000


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help=f"default: {MODEL}, which is downloaded (2.7 GB)")
    question = parser.add_mutually_exclusive_group()
    question.add_argument("--to", default="mxfp4")
    question.add_argument("--against")
    arguments = parser.parse_args()
    folder = arguments.folder or snapshot_download(MODEL)
    torch.set_num_threads(1)
    sweep = mi.sweep  # Its imports are part of the baseline.
    asked = {"against": arguments.against} if arguments.against else {"to": arguments.to, "backend": "cpu"}

    imports = peak_mb()
    for sample in (False, True):
        started, cpu = time.perf_counter(), time.process_time()
        result = sweep(folder, sample=sample, **asked)
        print(
            f"{len(result.rows):,} of {result.total:,} matrices, {result.pooled.weights:,} weights: "
            f"{time.perf_counter() - started:.1f} s, {time.process_time() - cpu:.1f} s of CPU, "
            f"pooled SQNR {result.pooled.sqnr_db:.2f} dB, gain {result.pooled.gain:.4f}"
        )
    print(f"Peak memory: {peak_mb() - imports:.0f} MB beyond the imports' {imports:.0f} MB")
    return int(peak_mb() - imports >= LIMIT_MB)


if __name__ == "__main__":
    sys.exit(main())
