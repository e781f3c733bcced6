import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PLACES = {
    "inspector/moe_inspector": "moe_inspector",
    "widgets/moe_inspector_widgets": "moe_inspector_widgets",
    "notebooks": "moe_inspector/bundled/notebooks",
    "sample_configs": "moe_inspector/bundled/sample_configs",
    "sample_models": "moe_inspector/bundled/sample_models",
}


def test_the_wheel_holds_both_packages_with_their_scripts_notebooks_and_samples(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT], check=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = set(archive.namelist())

    for folder, place in PLACES.items():
        files = [path.relative_to(ROOT / folder) for path in (ROOT / folder).rglob("*") if path.is_file()]
        wanted = {f"{place}/{path.as_posix()}" for path in files if not any(map(_is_litter, path.parts))}
        assert wanted
        assert wanted - packed == set()


def _is_litter(name: str) -> bool:
    return name == "__pycache__" or name.startswith(".")
