"""The `rnnm` command. Commands import what they need when they run, so that `--help` is quick."""

import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from rnnm_dagster.cli import estimate, homes, outputs, refresh, ui
from rnnm_dagster.cli.terminal import complain
from rnnm_dagster.errors import RnnmError
from rnnm_dagster.garbage import collect_less_often
from rnnm_dagster.messages import showing_values

# Rich tracebacks are off because they can print local variables, and so customer rows.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "Start": (refresh.demo, homes.init, homes.validate),
    "Run": (refresh.refresh, ui.ui, estimate.estimate),
    "Read the results": (outputs.results, outputs.report, outputs.plan, outputs.export, outputs.audit),
}
# These store no message, so theirs may quote a customer's value.
_SHOWING_VALUES = (homes.init, homes.validate, estimate.estimate)
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(showing_values(command in _SHOWING_VALUES)(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"rnnm-dagster {version('rnnm-dagster')}")
        raise typer.Exit


@app.callback()
def _rnnm(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """What each marketing campaign really caused: matching, calibrated by a few holdouts."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. What the user can put right is one message, with no traceback."""
    collect_less_often()
    try:
        app(arguments, prog_name="rnnm")
    except RnnmError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        complain("Out of memory. Use fewer covariates, or a machine with more memory.")
    sys.exit(1)
