"""`rnnm ui`: Dagster's webserver and daemon, for one home, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, Annotated

import typer

from rnnm_dagster.cli.arguments import HomeFolder
from rnnm_dagster.cli.terminal import note, say
from rnnm_dagster.errors import InputError, RnnmError
from rnnm_dagster.home import Home

# Dagster's UI has no log-in, so it is never offered to the network.
_HOST = "127.0.0.1"
_GRACE_SECONDS = 15
_LOG = "ui.log"
# Runs a package's command in this interpreter, since its script need not be on PATH.
_SCRIPT = """\
import sys
from importlib.metadata import entry_points
del sys.argv[0]
sys.exit(entry_points(group="console_scripts")[sys.argv[0]].load()())
"""


def ui(
    home_folder: HomeFolder = None,
    port: Annotated[int, typer.Option(min=1, max=65_535, help="The port on 127.0.0.1.")] = 3000,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Show Dagster's log, in place of saving it.")
    ] = False,
) -> None:
    """Start the Dagster UI, and the daemon that runs the daily schedule."""
    from rnnm_dagster.config.schema import load_config

    home = Home.find(home_folder)
    try:
        load_config(home)
    except InputError as error:
        if not (home.config.exists() or home.output.exists()):
            raise  # Most likely a mistyped --home.
        note(f"{error}\nEvery run will fail until that is mended.")
    with only_server(home):
        _refuse_taken(port)
        note("Starting Dagster")
        with nullcontext() if verbose else (home.output / _LOG).open("wb") as log:
            _serve(home, port, log)


@contextmanager
def only_server(home: Home) -> Iterator[None]:
    """Two daemons on one instance would both run the schedule."""
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(home.output / "ui.lock").acquire(blocking=False)
    except Timeout:
        raise RnnmError(f"`rnnm ui` is already running for {home.root}. Stop it first.") from None
    with lock:
        yield


def _refuse_taken(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise RnnmError(f"Port {port} cannot be used: {cause}. Choose another with --port.") from None


def _serve(home: Home, port: int, log: IO[bytes] | None) -> None:
    from rnnm_dagster.pipeline.instance import prepare_instance

    instance = prepare_instance(home)
    environment = os.environ | {"DAGSTER_HOME": str(instance), "RNNM_HOME": str(home.root)}
    log_level = "warning" if log else "info"
    shared = [
        "-m",
        "rnnm_dagster.definitions",
        "--log-level",
        log_level,
        "--code-server-log-level",
        log_level,
    ]
    commands = {
        "webserver": ["dagster-webserver", "--host", _HOST, "--port", str(port), *shared],
        "daemon": ["dagster-daemon", "run", *shared],
    }
    stops: list[int] = []
    for stop in signal.valid_signals():
        # A hang-up that nohup ignores stays ignored.
        name = getattr(stop, "name", "")
        if name in ("SIGINT", "SIGTERM") or (name == "SIGHUP" and signal.getsignal(stop) != signal.SIG_IGN):
            signal.signal(stop, lambda number, _: stops.append(number))
    try:
        # Dagster imports from its working folder and reads a .env there, so that is not the user's.
        servers = {
            name: subprocess.Popen(
                [sys.executable, "-c", _SCRIPT, *command],
                env=environment,
                cwd=instance,
                stdout=log,
                stderr=log,
            )
            for name, command in commands.items()
        }
        announced = False
        while not stops:
            for name, server in servers.items():
                if server.poll() is not None and not stops:
                    hint = f" See {home.output / _LOG}." if log else ""
                    raise RnnmError(f"Dagster's {name} stopped with code {server.returncode}.{hint}")
            if not announced and (announced := _listening(port)):
                say(f"The UI is at http://{_HOST}:{port} and the schedule is running. Ctrl-C stops both.")
            time.sleep(0.2)
    finally:
        _stop_descendants()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


def _stop_descendants() -> None:
    """The servers, their code servers and any run. A refresh that is cut short resumes next time."""
    import psutil

    processes = psutil.Process().children(recursive=True)
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                stop(process)
        _, processes = psutil.wait_procs(processes, timeout=_GRACE_SECONDS)
