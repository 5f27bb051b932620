"""The examples in the README and the docs work as they are written, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt
from typer.main import get_command

from rnnm_dagster.cli import app
from rnnm_dagster.config.document import parse
from rnnm_dagster.config.schema import Config, load_config
from rnnm_dagster.home import Home

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data" / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def examples(page, *languages):
    """Each fenced block in those languages, with the number of lines above it."""
    fences = [token for token in tokens(page) if token.type == "fence" and token.info in languages]
    return [(token.map[0] + 1, token.content) for token in fences]


def pages_with(*languages):
    pages = [page for page in PAGES if not languages or examples(page, *languages)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    """In order and in one namespace, as a reader would paste them, from an empty folder."""
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for line, code in examples(page, "python"):
        exec(compile("\n" * line + code, page, "exec", dont_inherit=True), namespace)


@pages_with("yaml")
def test_yaml_examples_are_valid(page, tmp_path):
    """A whole campaigns.yaml loads, and a part of one has only known keys and values."""
    home = Home(tmp_path)
    for _, text in examples(page, "yaml"):
        sections = yaml.safe_load(text)
        if {"defaults", "campaigns"} <= set(sections):
            home.config.write_text(text, encoding="utf-8")
            load_config(home)
        else:
            Config.model_validate(parse(text, page.name).content)


@pages_with("sh", "bash", "console")
def test_commands_and_their_options_exist(page):
    commands = get_command(app).commands
    for _, text in examples(page, "sh", "bash", "console"):
        for line in re.findall(r"^(?:\$ )?(?:\S*/)?rnnm (\w.*)", text.replace("\\\n", " "), re.MULTILINE):
            name, *words = shlex.split(line, comments=True)
            known = {flag for option in commands[name].params for flag in option.opts} | {"--help"}
            assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


@pages_with()
def test_links_lead_to_files(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    targets = [str(token.attrs.get("href") or token.attrs.get("src") or "") for token in inline]
    files = {target.partition("#")[0] for target in targets if ":" not in target}
    assert [name for name in files if not (page.parent / name).exists()] == []
