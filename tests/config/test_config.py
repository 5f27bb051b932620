import json
import re
from pathlib import Path

import pytest

from rnnm_dagster.config.definition import Entry
from rnnm_dagster.config.schema import Config, json_schema, load_config
from rnnm_dagster.config.settings import Priors, Settings
from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home

DEFAULTS = 'defaults: {id: id, treatment: t, outcomes: [visit, y], covariates: ["pre_*"]}\n'


def test_an_entry_overrides_defaults_and_defaults_override_settings(make_home):
    config = load_config(
        make_home("""
settings: {method: rnnm, seed: 3, priors: {mean_sd: 0.2}}
defaults:
  {id: id, treatment: t, outcomes: [visit, y], covariates: "*", revenue: Y, conversion: visit, seed: 4,
   attributes: {channel: email, breadth: 1}}
campaigns:
  - {file: a.csv, id: null, method: pca, outcomes: y, attributes: {breadth: 0.4}}
retired:
""")
    )
    definition, options = config.resolve(config.campaigns[0])
    assert (options.method, options.seed, config.options.method) == ("pca", 4, "rnnm")
    assert (definition.id, definition.outcomes) == (None, ("y",))
    assert definition.attributes == {"channel": "email", "breadth": 0.4}
    assert (definition.revenue, definition.conversion) == ("y", None)
    assert definition.exclude == ("visit",), "a pattern must not take an outcome that this entry leaves out"
    assert config.settings.priors.mean_sd == 0.2


def test_the_money_outcomes_are_known_by_their_usual_names(make_home):
    text = """
defaults: {treatment: t, outcomes: [visit, Conversion, spend], covariates: x}
campaigns: [{file: a.csv}, {file: b.csv, conversion: visit, revenue: null}]
"""
    config = load_config(make_home(text))
    definitions = [config.resolve(entry)[0] for entry in config.campaigns]
    assert [(one.conversion, one.revenue) for one in definitions] == [
        ("Conversion", "spend"),
        ("visit", None),
    ]


def test_values_stay_as_written(make_home):
    entry = """
campaigns:
  - &first {name: 007, file: a.csv, treated: No, control: 1.10, attributes: {country: NO, store: 007}}
  - {<<: *first, name: 2026-01-31, treated: 12:30, randomised: yes}
retired: [010]
"""
    config = load_config(make_home(DEFAULTS + entry))
    first, second = config.campaigns
    assert (first.name, first.treated, first.control) == ("007", "No", "1.10")
    assert first.attributes == {"country": "NO", "store": "007"}
    assert (second.name, second.treated, second.file, second.randomised) == (
        "2026-01-31",
        "12:30",
        "a.csv",
        True,
    )
    assert config.retired == ("010",)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("    randomized: true", 'unknown key "randomized". Did you mean "randomised"'),
        ("    file: b.csv", '"file" is already set on line 3'),
        ("    schedule: null", "belongs under settings"),
        ("    cost: 4,200", "a plain number"),
        ("    cost: .nan", "a plain number"),
        ("    margin: 40", "less than or equal to 1"),
        ("    method: forest", "not a method"),
        ("    encoding: klingon", "not an encoding"),
        ("    types: {a: text}", "'number', 'category' or 'date'"),
        ("    attributes: {size: }", 'attribute "size" needs one number or label'),
        ("    covariates: *_before", "not valid YAML"),
        ("  - {name: b, file: b.csv, sql: SELECT 1}", "only one of file, files and sql"),
        ("  - {sql: SELECT 1}", "needs a name"),
        ("  - {cost: 3}", "file, files or sql"),
        ("  - b.csv", "keys with values"),
        ("  - {file: b.csv, covariates: []}", "no covariates are set"),
        ("  - {file: b.csv, revenue: sales}", "not an outcome"),
        ("  - {file: b.csv, projections: 51}", "above the 50 in settings"),
        ("setings: {}", 'Did you mean "settings"'),
        ("settings: {priors: {mean: 1}}", 'Did you mean "mean_sd"'),
        ("settings: {schedule: 0 25 * * *}", "not a cron schedule"),
        ("settings: {schedule: 0 6 31 2 *}", "not a cron schedule"),
        ("settings: {schedule: daily}", "not a cron schedule"),
        ("settings: {timezone: Europe/Londn}", 'Did you mean "Europe/London"'),
        ("retired: {a: b}", "a list"),
    ],
)
def test_a_mistake_gets_one_message_with_its_line(line, message, make_home):
    with pytest.raises(InputError) as caught:
        load_config(make_home(f"{DEFAULTS}campaigns:\n  - file: a.csv\n{line}\n"))
    (said,) = str(caught.value).splitlines()
    assert said.startswith("campaigns.yaml, line 4: ")
    assert message in said


def test_a_mistyped_key_is_not_also_reported_as_missing(make_home):
    with pytest.raises(InputError, match='Did you mean "treatment"') as caught:
        load_config(make_home("campaigns: [{file: a.csv, tretment: t, outcomes: y, covariates: x}]"))
    assert len(caught.value.messages) == 1


@pytest.mark.parametrize("key", ["url", "url_env"])
def test_a_pasted_url_is_refused_and_not_repeated(key, make_home):
    with pytest.raises(InputError) as caught:
        load_config(
            make_home(DEFAULTS + f"campaigns: [{{name: a, sql: x, {key}: 'postgresql://me:hush@db'}}]")
        )
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(
    "text", ["", "# soon\n", "- a\n", DEFAULTS, DEFAULTS + "campaigns:\n", "a: &a [*a]\n"]
)
def test_a_file_cut_short_does_not_mean_no_campaigns(text, make_home):
    with pytest.raises(InputError, match=r"campaigns\.yaml"):
        load_config(make_home(text))


def test_no_file(tmp_path):
    with pytest.raises(InputError, match="rnnm init"):
        load_config(Home(tmp_path))


def test_the_schema_describes_every_key_and_forbids_others():
    schema = json.loads(json_schema())
    for section in (schema, *schema["$defs"].values()):
        assert section["additionalProperties"] is False
        assert all(key["description"] for key in section["properties"].values())
    assert schema["$defs"]["Entry"]["properties"].keys() == Entry.model_fields.keys()


def test_the_manual_has_every_key():
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")
    keys = {key for model in (Config, Settings, Priors, Entry) for key in model.model_fields}
    assert keys <= set(re.findall(r"`(\w+)`", page))
