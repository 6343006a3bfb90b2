"""What `doctor` and `dashboard` print."""

from argparse import Namespace
from contextlib import suppress

from .. import api
from ..core.errors import refuse
from .terminal import show_table


def doctor(arguments: Namespace, resources: api.Resources) -> None:
    nodes = api.doctor(arguments.folders, resources)
    show_table(["Node", "Cores", "GPUs"], [[node.address, str(node.cores), str(node.gpus)] for node in nodes])
    refuse("Jobs would be refused:", [f"{node.address} {problem}" for node in nodes for problem in node.problems])
    sharing = ", and share the folders" if arguments.folders else ""
    print(f"All {len(nodes)} nodes have this machine's versions{sharing}.")


def dashboard(arguments: Namespace) -> None:
    with api.dashboard(arguments.folder, arguments.port) as server, suppress(KeyboardInterrupt):
        print(f"Dashboard: http://127.0.0.1:{server.server_port} (Ctrl-C stops it)", flush=True)
        server.serve_forever()
