import os
import tempfile
from pathlib import Path

import pytest

from rnnm_dagster.cache_folders import redirect_unwritable_caches


@pytest.fixture
def redirect(tmp_path, monkeypatch):
    def redirect(home):
        monkeypatch.setattr(os, "environ", {"HOME": str(home)})
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        redirect_unwritable_caches()
        return os.environ

    return redirect


def test_a_writable_home_is_left_alone(redirect, tmp_path):
    assert set(redirect(tmp_path)) == {"HOME"}


def test_the_folder_is_reused_unless_others_can_write_in_it(redirect):
    folder = Path(redirect(os.devnull)["XDG_CACHE_HOME"])
    assert redirect(os.devnull)["XDG_CACHE_HOME"] == str(folder)
    folder.chmod(0o777)
    assert redirect(os.devnull)["XDG_CACHE_HOME"] != str(folder)
