"""What happens when there is a GPU, and it fails. The errors are Triton's own wherever it can raise them here."""

import functools
import pickle
import sys
import warnings
import weakref

import pytest
import torch

import moe_inspector as mi
from moe_inspector import cli
from moe_inspector.kernels import backends
from moe_inspector.kernels.backends import run_on
from moe_inspector.kernels.requant.operands import checked
from moe_inspector.model import FallbackWarning
from moe_inspector.render.studies.requant import requant_tiles
from moe_inspector.render.studies.sweep import sweep_tiles
from moe_inspector.render.studies.tiles import routing_tiles
from moe_inspector.studies.requant import study_requant
from moe_inspector.studies.router import load_router
from moe_inspector.studies.routing import study_routing
from tests.builders import moe

triton = pytest.importorskip("triton")
CPU = torch.device("cpu")
WEIGHTS = torch.randn(4, 64, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def a_gpu(monkeypatch):
    monkeypatch.setattr(backends, "why_no_gpu", lambda: None)
    monkeypatch.setattr(backends, "_lasting_reason", None)


def fill_the_card(*_):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB.")


@pytest.fixture
def full_card(monkeypatch):
    monkeypatch.setattr("moe_inspector.kernels.requant.gpu.requantize", fill_the_card)
    monkeypatch.setattr("moe_inspector.kernels.requant.gpu.measure", fill_the_card)
    monkeypatch.setattr("moe_inspector.kernels.topk.gpu.route", fill_the_card)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return moe(layers=2, experts=2).write(tmp_path_factory.mktemp("tiny"), seeded=True)


def raising(message):
    def fail(*_):
        raise RuntimeError(message)

    return fail


def building_with(compiler):
    def build(monkeypatch, folder):
        from triton.runtime import build

        monkeypatch.setenv("TRITON_CACHE_DIR", str(folder))
        monkeypatch.setenv("PATH", str(folder))
        monkeypatch.setenv("CC", compiler) if compiler else monkeypatch.delenv("CC", raising=False)
        if hasattr(build, "_find_compiler"):
            monkeypatch.setattr(build, "_find_compiler", functools.cache(build._find_compiler.__wrapped__))
        build.compile_module_from_src("", "launcher")

    return build


def move_a_matrix(monkeypatch, _):
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "to", fill_the_card)
        checked(WEIGHTS).to("cuda")


def compile_nonsense(_, folder):
    (folder / "kernel.ttir").write_text("nonsense")
    triton.compile(str(folder / "kernel.ttir"), target=triton.backends.compiler.GPUTarget("cuda", 90, 32))


def start_no_driver(monkeypatch, _):
    monkeypatch.setattr(sys.modules["triton.runtime.driver"], "backends", {})
    sys.modules["triton.runtime.driver"]._create_driver()


FAILURES = {
    "no compiler": (building_with(None), "Triton finds no C compiler", True),
    "CC names nothing": (building_with("no-such-cc"), "Triton finds no C compiler", True),
    "the compiler fails": (building_with("/bin/false"), "could not build Triton's launcher", True),
    "no kernel": (compile_nonsense, "Triton cannot compile the kernel", True),
    "no driver": (start_no_driver, r"Triton cannot start \(0 active drivers", True),
    "old card": (raising("CUDA error: no kernel image is available for execution"), "not built for this GPU", True),
    "full": (fill_the_card, "memory is full", False),
    "full for a matrix": (move_a_matrix, "memory is full", False),
    "full for Triton": (raising("Triton Error [CUDA]: out of memory"), "memory is full", False),
    "full for cuBLAS": (raising("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling"), "memory is full", False),
    "busy": (raising("CUDA error: CUDA-capable device(s) is/are busy or unavailable"), "another process", False),
}


@pytest.mark.parametrize(("fail", "reason", "lasting"), FAILURES.values(), ids=FAILURES)
def test_auto_falls_back_and_gpu_raises(fail, reason, lasting, monkeypatch, tmp_path):
    tried = []

    def work(backend, device):
        tried.append(backend)
        return fail(monkeypatch, tmp_path) if backend == "gpu" else device

    for _ in range(2):
        with pytest.warns(FallbackWarning, match=reason) as seen:
            ran = run_on("auto", CPU, work)
        assert (ran.value, ran.backend, ran.fallback) == (CPU, "cpu", str(seen[0].message))
        assert "\n" not in ran.fallback
    assert tried == (["gpu", "cpu", "cpu"] if lasting else ["gpu", "cpu"] * 2)
    with pytest.raises(mi.Error, match=f"The gpu backend cannot run: .*{reason}") as raised:
        run_on("gpu", CPU, work)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("CUDA error: an illegal memory access was encountered"),
        RuntimeError("Expected all tensors to be on the same device"),
        ImportError("cannot import name 'tile'"),
        mi.Error("This checkpoint is called CUDA out of memory."),
    ],
)
@pytest.mark.parametrize("backend", ["auto", "gpu"])
def test_other_errors_are_not_hidden(backend, error):
    def work(name, _):
        if name == "gpu":
            raise error

    with pytest.raises(type(error)) as raised:
        run_on(backend, CPU, work)
    assert raised.value is error


def test_a_whole_pass_starts_over_without_the_failed_attempts_memory(full_card):
    held = []

    def work(backend, device):
        assert all(tensor() is None for tensor in held)
        weights = WEIGHTS.clone()
        held.append(weakref.ref(weights))
        return mi.requantize(weights, backend=backend).backend

    with pytest.warns(FallbackWarning) as seen:
        assert run_on("auto", CPU, work).value == "cpu"
    assert (len(held), len(seen)) == (2, 1)


def test_the_kernels_give_the_cpus_results(full_card):
    with pytest.warns(FallbackWarning, match="memory is full"):
        result = mi.requantize(WEIGHTS)
    assert (result.backend, "memory is full" in result.fallback) == ("cpu", True)
    assert torch.equal(result.quantized.codes, mi.requantize(WEIGHTS, backend="reference").quantized.codes)
    with pytest.warns(FallbackWarning, match="memory is full"):
        ids = mi.topk(WEIGHTS, mi.Routing(top_k=2))[1]
    assert torch.equal(ids.long(), WEIGHTS.topk(2).indices)


@pytest.mark.filterwarnings("ignore::moe_inspector.model.FallbackWarning")
def test_the_tiles_say_why(full_card, tiny):
    checkpoint = mi.open(tiny)
    module = checkpoint.modules["model.layers.1.mlp.experts.0.up_proj"]
    for tiles in (
        requant_tiles(study_requant(checkpoint, module)),
        routing_tiles(study_routing(load_router(checkpoint, "model.layers.1.mlp.gate"))),
        sweep_tiles(mi.sweep(checkpoint, to="mxfp4")),
    ):
        assert 'mi-warning">The CPU is used in place of the GPU' in tiles
    assert "mi-warning" not in sweep_tiles(mi.sweep(checkpoint, to="mxfp4", backend="cpu"))


def test_a_command_says_why_in_one_line(full_card, tiny, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["moe-inspector", "sweep", str(tiny), "--to", "mxfp4"])
    monkeypatch.setattr(cli.gc, "set_threshold", lambda _: None)
    with warnings.catch_warnings(action="always", category=FallbackWarning), pytest.raises(SystemExit, match="0"):
        cli.main()
    said = capsys.readouterr().err
    assert said == "moe-inspector: The CPU is used in place of the GPU, because the GPU's memory is full.\n"
