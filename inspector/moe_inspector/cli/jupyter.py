"""A JupyterLab server whose page opens on the inspector."""

import tempfile
import uuid
from pathlib import Path
from typing import Any
from urllib.parse import quote

_EXTENSIONS = Path(__file__).with_name("labextensions")
_NEWS_AND_UPDATES = "@jupyterlab/apputils-extension:announcements"


def serve(notebook: Path, arguments: dict[str, str | None], flags: list[str]) -> None:
    """Serve the notebook's folder until interrupted. `arguments` are the source and the tab to open it on."""
    from ipykernel.kernelspec import write_kernel_spec
    from jupyterlab.labapp import LabApp

    start = {"id": uuid.uuid4().hex, "path": notebook.name, "arguments": arguments}
    with tempfile.TemporaryDirectory(prefix="moe-inspector-") as scratch:
        ours = {
            "--ServerApp.root_dir": notebook.parent,
            "--LabApp.default_url": f"/lab/tree/{quote(notebook.name)}",
            "--LabApp.extra_labextensions_path": _EXTENSIONS,
            # The layout of the user's own JupyterLab is neither shown nor changed.
            "--LabApp.workspaces_dir": Path(scratch, "workspaces"),
        }
        argv = [f"{name}={value}" for name, value in ours.items()] + flags
        server = LabApp.initialize_server(argv=argv)  # type: ignore[no-untyped-call]
        server.allow_root = True  # The containers that serve these models have no other user.
        _configure_page(server.web_app.settings, start)
        # The user's own "python3" kernel may belong to an environment that lacks this package.
        write_kernel_spec(Path(scratch, "kernels", "python3"))
        server.kernel_spec_manager.kernel_dirs.insert(0, str(Path(scratch, "kernels")))
        server.start()


def _configure_page(settings: dict[str, Any], start: dict[str, Any]) -> None:
    """Add to what each page is told. None of it is written to the user's settings."""
    earlier_hook = settings.get("page_config_hook") or (lambda _handler, config: config)

    def hook(handler: object, config: dict[str, Any]) -> dict[str, Any]:
        config = earlier_hook(handler, config)
        disabled = [*config.get("disabledExtensions", ()), _NEWS_AND_UPDATES]
        return {**config, "disabledExtensions": disabled, "moeInspector": start}

    settings["page_config_hook"] = hook
