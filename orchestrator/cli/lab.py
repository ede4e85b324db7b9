"""Opening the user's own copy of a notebook in JupyterLab."""

import json
import logging
import os
import secrets
import socket
import sys
import threading
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

import nbformat
from nbformat import NotebookNode

from orchestrator.cli.notebooks import save
from orchestrator.journal.home import home

_KERNEL = {
    "argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"],
    "display_name": "Python 3 (Buildbook)",
    "language": "python",
    "metadata": {"debugger": True, "supported_encryption": "curve"},
}
_DEFAULTS = {"@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False}}


def copy_notebook(notebook: NotebookNode, file: Path, **parameters: Any) -> Path:
    """Write `notebook` to `file` with `parameters` filled in, unless the user already has a copy there."""
    if not file.exists():
        cell = next(cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
        lines = cell.source.splitlines()
        for name, value in parameters.items():
            at = next((n for n, line in enumerate(lines) if line.startswith(f"{name} = ")), len(lines))
            lines[at : at + 1] = [f"{name} = {value!r}"]
        cell.source = "\n".join(lines)
        file.parent.mkdir(parents=True, exist_ok=True)
        save(file, nbformat.writes(notebook))
    return file


def open_lab(file: Path, *, browser: bool) -> None:
    """Serve JupyterLab on loopback until it is stopped, and print the notebook's URL once it answers."""
    own = home() / "jupyter"
    # Found first under the usual name, so that the notebook gets this interpreter and still opens anywhere.
    (own / "kernels/python3").mkdir(parents=True, exist_ok=True)
    save(own / "kernels/python3/kernel.json", json.dumps(_KERNEL))
    save(own / "overrides.json", json.dumps(_DEFAULTS))
    os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, (str(own), os.environ.get("JUPYTER_PATH"))))
    os.environ["JUPYTER_TOKEN"] = token = secrets.token_hex(24)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    page = f"/lab/tree/{quote(file.name)}"

    def announce() -> None:
        while True:
            with socket.socket() as client:
                if not client.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.1)
        print(
            f"Open this, and choose Run > Run All Cells. Ctrl-C here stops JupyterLab.\nhttp://127.0.0.1:{port}{page}?token={token}",
            flush=True,
        )

    threading.Thread(target=announce, daemon=True).start()
    from jupyterlab.labapp import LabApp
    from jupyterlab_server.workspaces_handler import WorkspacesManager

    options = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": port,
        "ServerApp.port_retries": 0,
        "ServerApp.root_dir": file.parent,
        "ServerApp.allow_root": True,
        "ServerApp.answer_yes": True,
        "ServerApp.open_browser": browser,
        "ServerApp.log_level": "ERROR",
        "MappingKernelManager.transport_encryption": "auto",
        "LabApp.extension_manager": "readonly",
        "LabApp.default_url": page,
        "LabApp.app_settings_dir": own,
        "LabApp.workspaces_dir": file.parent / ".workspaces",
    }
    if not (workspaces := file.parent / ".workspaces").exists():  # the file browser would list this one file
        layout = {"data": {"layout-restorer:data": {"left": {"collapsed": True}}}, "metadata": {"id": "default"}}
        WorkspacesManager(str(workspaces)).save("default", json.dumps(layout))
    logging.disable(logging.INFO)  # or its chatter buries the URL
    LabApp.launch_instance([f"--{name}={value}" for name, value in options.items()])
