"""`minigrad playground`: build the site, and perhaps serve it."""

import os
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Annotated

from minigrad.files import expanded

from .flags import flag
from .terminal import say, tell

PORT = 8314  # the same each time if it is free, so that saved links still open


def playground(
    out: Annotated[Path | None, flag("Build the site into this folder, for any file server.", metavar="DIR")] = None,
) -> None:
    """Edit a program in the browser, and watch its gradients. Building needs npm and a network."""
    from ..playground.building import build, is_current  # it loads the pictures, which would slow every command

    folder = expanded(out or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "minigrad", "playground"))
    if out or not is_current(folder):
        tell(f"Building the playground in {folder} …")
        build(folder)
    if out:
        say(f"Wrote {folder / 'index.html'}. Put the whole folder on a web server.")
        return
    with _server(folder) as server, suppress(KeyboardInterrupt):
        print(f"The playground is at http://127.0.0.1:{server.server_port}/ (Ctrl+C ends it)", flush=True)
        server.serve_forever()


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        """A line for each file would bury the address."""


def _server(folder: Path) -> ThreadingHTTPServer:
    handler = partial(_Quiet, directory=folder)
    try:
        return ThreadingHTTPServer(("127.0.0.1", PORT), handler)
    except OSError:
        return ThreadingHTTPServer(("127.0.0.1", 0), handler)
