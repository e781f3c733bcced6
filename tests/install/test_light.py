"""The light install, really installed. Its dependencies come from the package index."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner
from uv import find_uv_bin

from moe_inspector.cli import app
from tests.builders import moe
from tests.conftest import PUBLIC_MODEL
from tests.logs import SIZE

pytestmark = pytest.mark.index

MANUAL = Path(__file__).parents[2] / "docs" / "install.md"
BROKEN = "sample:mobius-no-banks"
MANIFEST = "services:\n  llm:\n    image: vllm/vllm-openai\n    command: --model my-model -tp 2\n"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Run a program beside the files that the commands name."""
    folder = tmp_path_factory.mktemp("user")
    moe().write(folder / "my-model", seeded=True)
    (folder / "server.log").write_text(SIZE)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("COLUMNS", "120")
        patch.setenv("HOME", str(folder))
        patch.setenv("UV_CACHE_DIR", str(folder / "cache"))
        patch.setenv("UV_PYTHON", sys.executable)
        patch.setenv("PATH", str(Path(find_uv_bin()).parent), prepend=os.pathsep)
        yield lambda *command, **options: subprocess.run(command, capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def light(run, clone):
    """The bin folder of a new environment, with a wheel that was built from the sdist."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", clone / "inspector", check=True)
    [wheel] = Path("dist").glob("*.whl")
    run("uv", "venv", "light", check=True)
    run("uv", "pip", "install", "--python", "light", "--no-config", wheel, check=True)
    return Path("light", "bin").absolute()


def test_it_takes_under_50_mb(light):
    files = [path for path in light.parent.rglob("*") if path.is_file() and not path.is_symlink()]
    assert 10e6 < sum(file.stat().st_size for file in files if file.suffix != ".pyc") < 50e6


@pytest.mark.parametrize(
    "line",
    [
        *(f"check {BROKEN} --format {f}" for f in ("text", "json", "markdown", "html")),
        *(f"explain server.log my-model --format {f}" for f in ("text", "json", "markdown")),
        *(f"diff my-model {BROKEN} --format {f}" for f in ("text", "json", "markdown")),
        *(f"plan my-model --gpu h200 --tp 2 --format {f}" for f in ("text", "json")),
        *(f"repair sample:moe-gptq-3bit --engine sglang --gpu h100 --format {f}" for f in ("text", "markdown")),
        f"check my-model --gpu h100 --launch {shlex.quote(MANIFEST)}",
        "show my-model",
        "snapshot my-model",
    ],
)
def test_a_header_command_prints_what_the_full_install_does(run, light, line):
    full = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    done = run(light / "moe-inspector", *shlex.split(line))
    assert (done.returncode, done.stderr) == (full.exit_code, "")
    assert done.stdout.replace("+light", "") == full.stdout != ""


def test_it_writes_a_repair_that_converts_no_weights(run, light):
    moe().configure(num_hidden_layers=3).write(Path("miscounted"), seeded=True)
    done = run(light / "moe-inspector", "repair", "miscounted", "-o", "mended")
    assert (done.returncode, done.stderr) == (0, "")
    assert '"num_hidden_layers": 4' in Path("mended", "config.json").read_text()


def test_every_module_that_reads_only_headers_has_what_it_imports(run, light):
    """Some imports wait for a rare input, so they are taken from the source."""
    script = """
import ast, importlib.util, pathlib, sys, tomllib
contracts = tomllib.loads(pathlib.Path(sys.argv[1]).read_text())["tool"]["importlinter"]["contracts"]
[packages] = (each["source_modules"] for each in contracts if "torch" in each.get("forbidden_modules", ()))
imported = set()
for package in packages:
    origin = pathlib.Path(importlib.util.find_spec(package).origin)
    for file in origin.parent.rglob("*.py") if origin.stem == "__init__" else [origin]:
        for node in ast.walk(ast.parse(file.read_bytes())):
            imported |= {alias.name for alias in node.names} if isinstance(node, ast.Import) else set()
            imported |= {node.module} if isinstance(node, ast.ImportFrom) else set()
assert "yaml" in imported
print([name for name in imported if not importlib.util.find_spec(name.partition(".")[0])])
"""
    assert run(light / "python", "-c", script, MANUAL.parents[1] / "pyproject.toml").stdout == "[]\n"


@pytest.mark.hub
def test_it_reads_the_hub(run, light):
    done = run(light / "moe-inspector", "show", PUBLIC_MODEL)
    assert done.returncode == 0, done.stderr
    assert "24 layers" in done.stdout


@pytest.mark.parametrize("line", ["lab", "sweep my-model --to mxfp4", "trace my-model", "check my-model --values"])
def test_a_heavy_command_says_what_to_install(run, light, line):
    done = run(light / "moe-inspector", *line.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert re.fullmatch(r'moe-inspector: .* needs the full install.*"pip install \.".*\n', done.stderr)
    assert not Path("moe-inspector-notebooks").exists()


def test_it_leaves_out_the_samples_that_have_weights_and_says_so(run, light):
    done = run(light / "moe-inspector", "check", "sample:tiny-moe")
    assert done.returncode == 2
    assert "only with the full install" in done.stderr


def test_a_heavy_call_says_what_to_install_and_its_name_can_still_be_imported(run, light):
    script = """
import pydoc
import moe_inspector as mi
from moe_inspector import *
pydoc.render_doc(mi)
assert not isinstance(1, Quantized | Sweep)
for call in (read, requantize, topk, sweep, Quantized, Sweep, lambda source: check(source, values=True)):
    try:
        call("my-model")
    except mi.Error as error:
        print(error)
"""
    lines = run(light / "python", "-c", script, check=True).stdout.splitlines()
    assert len(lines) == 7
    assert all("needs the full install, and this one lacks" in line and "numpy" in line for line in lines)


def test_the_uvx_lines_of_the_manual(run, clone):
    shutil.copytree(clone, ".", dirs_exist_ok=True)
    lines = re.findall(r"^ *(uvx .*)", MANUAL.read_text(), re.MULTILINE)
    assert len(lines) >= 3
    for line in lines:
        done = run(*shlex.split(line.replace("REPOSITORY", clone.as_uri()).replace("MODEL", "my-model")))
        assert done.returncode in (0, 1), done.stderr
        assert done.stdout or Path(line.partition(" -o ")[2]).read_text()


def test_the_advice_names_the_folder_or_the_url_that_it_was_installed_from(run, clone):
    url = f"git+{clone.as_uri()}@release"
    for light, full in ((clone / "inspector", str(clone)), (f"{url}#subdirectory=inspector", url)):
        advice = run("uvx", "--from", light, "moe-inspector", "lab").stderr
        assert f"pip install {shlex.quote(full)} " in advice


def test_uvx_builds_a_folder_again_after_its_code_has_changed(run, clone):
    shutil.copytree(clone, "pulled")
    command = ("uvx", "--from", "./pulled/inspector", "moe-inspector", "--version")
    run(*command, check=True)
    with Path("pulled/inspector/moe_inspector/__init__.py").open("a") as file:
        file.write('__version__ = "changed"\n')
    assert run(*command).stdout == "moe-inspector changed\n"
