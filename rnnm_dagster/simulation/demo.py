"""Putting a simulated portfolio into a home, and taking it out, without touching anything of the user's.

A file is the demo's only while its content is what the demo wrote.
"""

import hashlib
import shutil
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from rnnm_dagster.config.schema import Config
from rnnm_dagster.errors import RnnmError
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.sources.paths import lift_test_files
from rnnm_dagster.simulation.portfolio import write_portfolio
from rnnm_dagster.simulation.shop import write_shop

# Not campaigns/, where a pattern of the user's could later take simulated files for real ones.
DEMO_FOLDER = "simulated"
_RECORD = ".simulated.sha256"
_DESIGN: dict[str, Any] = {
    "defaults": {"placebo": "converted_before", "segments": ["pre_device"]},
    # Five holdouts can teach an average bias, its spread and one attribute, but hardly two.
    "channels": ["display"],
}


def write_demo(home: Home, *, logs: bool = False, **keys: Any) -> pd.DataFrame:
    """Call `write_portfolio`, or for `logs` `write_shop`, in place of any earlier demo. Returns the truth."""
    if own := _users_files(home):
        raise RnnmError(
            f"{own[0]} is not the demo's, or has been edited, so nothing was written. "
            "Give the demo a folder of its own: `rnnm demo --home demo`."
        )
    home.root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".demo-", dir=home.root) as folder:
        draft = Home(Path(folder))
        if logs:
            shop = write_shop(draft.root, subfolder=DEMO_FOLDER, **keys)
            shop.marketing.to_csv(draft.root / DEMO_FOLDER / "true_total_effect.csv", index=False)
            truth = shop.truth
        else:
            truth = write_portfolio(draft.root, subfolder=DEMO_FOLDER, **_DESIGN, **keys)
        truth.to_csv(draft.root / DEMO_FOLDER / "true_effects.csv", index=False)
        moves = {path: home.root / path.relative_to(draft.root) for path in _files(draft)}
        # Recorded before any file moves, so that an interrupted demo still knows its own.
        digests = _recorded(home) | {_digest(path) for path in moves}
        (draft.root / _RECORD).write_text("\n".join(sorted(digests)), encoding="ascii")
        (draft.root / _RECORD).replace(home.root / _RECORD)
        (home.root / DEMO_FOLDER).mkdir(exist_ok=True)
        for path, target in moves.items():
            path.replace(target)
    for path in set(_files(home)) - set(moves.values()):
        path.unlink()
    return truth


def is_untouched_demo(home: Home) -> bool:
    return home.config.exists() and not _unrecorded(home)


def remove_demo(home: Home) -> None:
    """Remove an untouched demo, with its results and their history."""
    for folder in (home.output, home.root / DEMO_FOLDER):
        if folder.exists():
            shutil.rmtree(folder)
    home.config.unlink()
    (home.root / _RECORD).unlink()


def _users_files(home: Home) -> list[Path]:
    """What the demo would overwrite, or mix with simulated data."""
    orphaned_results = home.warehouse.exists() and not home.config.exists()
    return [*_unrecorded(home), *lift_test_files(home, Config()), *[home.warehouse] * orphaned_results]


def _unrecorded(home: Home) -> list[Path]:
    recorded = _recorded(home)
    return [path for path in _files(home) if not path.is_file() or _digest(path) not in recorded]


def _files(home: Home) -> list[Path]:
    data = [path for path in sorted((home.root / DEMO_FOLDER).glob("*")) if not path.name.startswith(".")]
    return [*data, home.config] if home.config.exists() else data


def _recorded(home: Home) -> set[str]:
    record = home.root / _RECORD
    return set(record.read_text(encoding="ascii").split()) if record.exists() else set()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
