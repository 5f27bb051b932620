"""The package works when it is installed far from the checkout."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rnnm_dagster.home import Home
from rnnm_dagster.simulation.campaign import simulate_campaign
from tests.system.harness import RNNM, run, serving

pytestmark = pytest.mark.system

ROOT = Path(__file__).parents[2]
UV = (sys.executable, "-m", "uv")


def wheel(folder):
    run(*UV, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    return built


def git_url(folder):
    """Of the last commit, so this also shows that nothing needed is left uncommitted."""
    return f"git+{ROOT.as_uri()}"


def newest_python():
    """3.13 where the machine has it. pyenv's shim runs only a version that is selected."""
    if shutil.which("python3.13"):
        command = ["python3.13", "-c", "import sys; print(sys.executable)"]
        found = subprocess.run(
            command, env=os.environ | {"PYENV_VERSION": "3.13"}, capture_output=True, text=True
        )
        if found.returncode == 0:
            return found.stdout.strip()
    return sys.executable


@pytest.mark.parametrize(
    ("source", "python"), [(wheel, lambda: sys.executable), (git_url, newest_python)], ids=["wheel", "git"]
)
def test_demo_init_refresh_and_ui(source, python, tmp_path):
    environment, work = tmp_path / "environment", tmp_path / "a folder"
    work.mkdir()
    run(*UV, "venv", "--python", python(), environment)
    # Only what `pip install` of the package brings, so that a missing dependency shows.
    run(*UV, "pip", "install", "--python", environment, "-c", ROOT / "constraints.txt", source(tmp_path))
    rnnm = environment / "bin" / "rnnm"
    print(run(environment / "bin" / "python", "--version"))

    shown = run(rnnm, "demo", "--campaigns", 4, "--holdouts", 3, "--customers", 8000, cwd=work)
    assert "SIMULATED" in shown
    lifts = json.loads(run(rnnm, "results", "--json", cwd=work))["lifts"]
    assert {lift["evidence"] for lift in lifts if lift["campaign"] == "sim_lookalike"} == {"calibrated"}

    campaign = simulate_campaign(customers=6000, base_rate=0.3)
    campaign.frame.to_csv(work / "mine.csv", index=False)
    run(rnnm, "init", "mine.csv", cwd=work)
    lifts = json.loads(run(rnnm, "refresh", "--json", cwd=work))["lifts"]
    assert {lift["campaign"] for lift in lifts} == {"mine"}
    for lift in lifts:
        assert lift["lift"] == pytest.approx(campaign.att[lift["outcome"]], abs=4 * lift["lift_sd"])

    with serving(rnnm, "ui", cwd=work) as server:
        server.assert_all_materialised(Home(work / "data"))
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(120) == 0
    shutil.rmtree(environment)


def test_a_read_only_install_with_no_home_folder_to_write_in(tmp_path):
    install, work, temporary = tmp_path / "install", tmp_path / "work", tmp_path / "tmp"
    shutil.copytree(
        ROOT / "rnnm_dagster", install / "rnnm_dagster", ignore=shutil.ignore_patterns("__pycache__")
    )
    work.mkdir()
    temporary.mkdir()
    simulate_campaign(customers=3000, base_rate=0.3).frame.to_csv(work / "mine.csv", index=False)
    # Root obeys permissions only once it has given up its capabilities.
    user = ("setpriv", "--bounding-set=-all", "--inh-caps=-all") if os.getuid() == 0 else ()
    variables = {"PATH": os.environ["PATH"], "HOME": install, "PYTHONPATH": install, "TMPDIR": temporary}
    place = {"cwd": work, "env": variables}
    run("chmod", "-R", "a-w", install)
    try:
        assert subprocess.run([*user, "touch", install / "file"], capture_output=True).returncode
        roles = ("--treatment", "exposed", "--outcome", "converted", "--covariates", "pre_*")
        assert "converted" in run(*user, *RNNM, "estimate", "mine.csv", *roles, **place)
        run(*user, *RNNM, "demo", "--campaigns", 4, "--holdouts", 3, "--customers", 4000, **place)
        lifts = json.loads(run(*user, *RNNM, "refresh", "--json", **place))["lifts"]
        assert "calibrated" in {lift["evidence"] for lift in lifts}
        assert list(temporary.rglob("*.nbi"))
    finally:
        run("chmod", "-R", "u+w", install)
