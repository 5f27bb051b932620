"""campaigns.yaml, read and checked."""

import copy
import json
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache, reduce
from operator import getitem
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from rnnm_dagster.config.definition import Defaults, Definition, Entry, LiftTests, Names
from rnnm_dagster.config.document import Document, parse
from rnnm_dagster.config.logs import CustomerLog, EventLog, HoldoutLog, LogOutcome, Logs, SendLog
from rnnm_dagster.config.settings import STRICT, Priors, Settings
from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.matching.options import Options
from rnnm_dagster.messages import InputProblems, did_you_mean, fold, listing, quote
from rnnm_dagster.text import decode

Model = TypeVar("Model", bound=BaseModel)
_USUAL_NAMES = {
    "conversion": ("converted", "conversion", "conversions"),
    "revenue": ("revenue", "sales", "spend"),
}

# What a campaign in the logs takes from the defaults, whose other keys describe tables.
_SHARED_WITH_LOGS = {
    *("attributes", "cost", "conversion", "revenue", "margin", "value_per_conversion"),
    *("holdout_share", "holdout_scope", "window_days", "same_day", *Options.model_fields),
}
_OWN_IN_LOGS = {*_SHARED_WITH_LOGS, "name", "outcomes", "exact", "segments"}


class Config(BaseModel):
    """What to measure."""

    model_config = STRICT | {"title": "campaigns.yaml"}

    settings: Settings = Field(
        default=Settings.model_validate({}), description="What holds for the whole home."
    )
    defaults: Defaults = Field(
        default=Defaults.model_validate({}), description="Keys that the campaigns share."
    )
    campaigns: tuple[Entry, ...] = Field(
        default=(), description="The campaigns, and where their customers are."
    )
    logs: Logs | None = Field(default=None, description="Logs of sends and events, to build campaigns from.")
    retired: Names = Field(default=(), description="Campaigns to drop, although an entry finds them.")
    lift_tests: LiftTests = Field(default=LiftTests(), description="Where and how the lift tests are saved.")

    @model_validator(mode="before")
    @classmethod
    def _skip_empty_sections(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        return {key: part for key, part in content.items() if part is not None or key not in cls.model_fields}

    @property
    def options(self) -> Options:
        return self.settings.options

    def resolve(self, *entries: Entry) -> tuple[Definition, Options]:
        """The defaults, overridden by each entry in turn."""
        keys: dict[str, Any] = self.options.model_dump()
        outcomes: list[str] = []
        for layer in (self.defaults, *entries):
            given = layer.model_dump(exclude_unset=True)
            keys |= given | {key: keys.get(key, {}) | given.get(key, {}) for key in ("attributes", "types")}
            outcomes += layer.outcomes
        # A column that was named as an outcome is still one, though this campaign does not measure it.
        unmeasured = [name for name in outcomes if name not in keys["outcomes"]]
        keys["exclude"] = (*keys.get("exclude", ()), *unmeasured)
        measured = {fold(name): name for name in keys.get("outcomes", ())}
        for key, usual in _USUAL_NAMES.items():
            if key not in keys:
                keys[key] = next((measured[name] for name in usual if name in measured), None)
            elif keys[key]:
                own = bool(entries) and key in entries[-1].model_fields_set
                inherited = not own and fold(keys[key]) in map(fold, outcomes)
                keys[key] = measured.get(fold(keys[key]), None if inherited else keys[key])
        definition = Definition(**{key: keys[key] for key in Definition.model_fields if key in keys})
        return definition, Options(**{key: keys[key] for key in Options.model_fields})

    def resolve_logged(self, name: str, attributes: Mapping[str, str]) -> tuple[Definition, Options]:
        """A campaign of the logs, with what the entry of its name adds. The error says what does not fit."""
        assert self.logs is not None
        own = [entry for entry in self.campaigns if entry.amends and fold(entry.name or "") == fold(name)]
        where, outcomes = f"campaigns.yaml, {quote(name)}", {fold(one): one for one in self.logs.outcomes}
        for key in (key for entry in own for key in sorted(entry.model_fields_set - _OWN_IN_LOGS)):
            raise InputError(
                f"{where}: `{key}` describes a table, and this campaign is in the logs. Remove it."
            )
        keys = self.defaults.model_dump(include=_SHARED_WITH_LOGS, exclude_unset=True)
        # Keys that name the tables' columns hold for the logs only where these have such a column too.
        keys = {
            key: value
            for key, value in keys.items()
            if key not in _USUAL_NAMES or fold(value or "") in outcomes
        }
        covariates = self.logs.customers.covariates if self.logs.customers else ()
        for key in ("exact", "segments"):
            named = getattr(self.defaults, key)
            keys[key] = [
                one for one in named if any(fnmatchcase(fold(one), fold(other)) for other in covariates)
            ]
        for key in ("window_days", "same_day"):
            if key in self.logs.model_fields_set or keys.get(key) is None:
                keys[key] = getattr(self.logs, key)
        keys["attributes"] = self.defaults.attributes | dict(attributes)
        defaults = Defaults(**keys, outcomes=tuple(self.logs.outcomes))
        definition, options = self.model_copy(update={"defaults": defaults}).resolve(*own)
        for outcome in (one for one in definition.outcomes if one not in self.logs.outcomes):
            raise InputError(
                f"{where}: the logs have no outcome {quote(outcome)}, only {listing(defaults.outcomes)}."
            )
        for objection in self._conflicts(definition, options):
            raise InputError(f"{where}: {objection}")
        return definition, options

    def objections(self, definition: Definition, options: Options) -> Iterator[str]:
        """What is missing from a resolved definition, or at odds within it."""
        if not definition.treatment:
            yield "no treatment is set. Name the column that says who was exposed, here or in defaults."
        if not definition.outcomes:
            yield "no outcomes are set. Name the columns to measure, here or in defaults."
        if not definition.covariates and not definition.randomised:
            yield "no covariates are set. Name the columns known before the campaign, here or in defaults."
        yield from self._conflicts(definition, options)

    def _conflicts(self, definition: Definition, options: Options) -> Iterator[str]:
        for key, outcome in (("conversion", definition.conversion), ("revenue", definition.revenue)):
            if outcome and outcome not in definition.outcomes:
                yield f"{key} is {quote(outcome)}, which is not an outcome ({listing(definition.outcomes)})."
        if options.projections > self.settings.projections:
            yield f"projections is above the {self.settings.projections} in settings. Raise it there."


def load_config(home: Home) -> Config:
    """Read the home's campaigns.yaml. The error has every problem in it, each with its line."""
    return _loaded(_contents(home), home.config.name)


# Each step of a refresh asks, and a thousand entries are slow to parse.
@lru_cache(maxsize=1)
def _loaded(data: bytes, name: str) -> Config:
    config, document = _parsed(data, name)
    document.problems.stop_if_any()
    return config


def read_config(home: Home) -> tuple[Config, Document]:
    """The entries that are sound, and the document with the problems of the others."""
    return _parsed(_contents(home), home.config.name)


def _contents(home: Home) -> bytes:
    try:
        return home.config.read_bytes()
    except FileNotFoundError:
        raise InputError(
            f"{home.config} does not exist. Start one with `rnnm init`, or set --home."
        ) from None
    except OSError as error:
        raise InputError(f"{home.config} cannot be read: {error.strerror}.") from None


def _parsed(data: bytes, name: str) -> tuple[Config, Document]:
    document = parse(decode(data, name), name)
    content = document.content
    # Were an empty file taken as "no campaigns", one caught while being saved would remove them all.
    if not isinstance(content, dict) or not content:
        raise InputError(f"{document.label} has no settings or campaigns. `rnnm init` writes an example.")
    unlisted = content.get("campaigns") is None and content.get("logs") is None
    if unlisted and content.keys() <= Config.model_fields.keys():
        document.problems.add(f"{document.label} has no campaigns. List them, or write `campaigns: []`.")
    try:
        config = Config.model_validate(content)
        errors = []
    except ValidationError as invalid:
        errors = invalid.errors()
        document.problems.add(*(f"{document.where(error['loc'])}: {_explain(error)}" for error in errors))
        config = _sound_part(content)
    complete, named = [], set()
    for index, entry in enumerate(config.campaigns):
        objections = [] if entry.amends else list(config.objections(*config.resolve(entry)))
        if entry.name and fold(entry.name) in named:
            objections.append(f"another entry is already named {quote(entry.name)}. Rename or merge them.")
        named.add(fold(entry.name or ""))
        if not objections:
            complete.append(entry)
        elif not errors:  # After an error, what is missing is most likely the key that was mistyped.
            document.problems.add(*(f"{document.where(('campaigns', index))}: {text}" for text in objections))
    return config.model_copy(update={"campaigns": tuple(complete)}), document


def _sound_part(content: dict[str, Any]) -> Config:
    """Without its faulty keys and entries, so that the data of the rest can still be checked."""
    content = copy.deepcopy(content)
    while True:
        try:
            return Config.model_validate(content)
        except ValidationError as invalid:
            location = invalid.errors()[0]["loc"]
            *path, last = location[: {"campaigns": 3, "retired": 1, "logs": 1}.get(str(location[0]), 2)]
            del reduce(getitem, path, content)[last]  # type: ignore[arg-type]


_SECTIONS: dict[str, type[BaseModel]] = {
    "": Config,
    "settings": Settings,
    "priors": Priors,
    "defaults": Defaults,
    "campaigns": Entry,
    "lift_tests": LiftTests,
    "logs": Logs,
    "sends": SendLog,
    "events": EventLog,
    "customers": CustomerLog,
    "holdouts": HoldoutLog,
    "outcomes": LogOutcome,
}
_IN_LOGS = ("logs", "sends", "events", "customers", "holdouts", "outcomes")
_SHAPES = {
    "model_type": "keys with values, such as {key: value}",
    "dict_type": "keys with values, such as {key: value}",
    "tuple_type": "a list, in [brackets] or with a dash before each item",
    "string_type": "one piece of text",
    "float_type": "a number",
    "float_parsing": "a plain number, such as 4200.5",
    "int_parsing": "a whole number",
    "bool_parsing": "true or false",
}


def validated(model: type[Model], keys: dict[str, Any]) -> Model:
    """A campaign's keys that were given in Python or on the command line."""
    try:
        return model.model_validate(keys)
    except ValidationError as invalid:
        raise InputProblems(*(_explain(error, model) for error in invalid.errors())) from None


def _explain(error: ErrorDetails, root: type[BaseModel] = Config) -> str:
    """One of pydantic's errors, in the user's terms."""
    keys = [part for part in error["loc"] if isinstance(part, str)]
    if "attributes" in keys[:-1]:
        return f"attribute {quote(keys[keys.index('attributes') + 1])} needs one number or label."
    key = keys[-1] if keys else "settings"
    if error["type"] == "extra_forbidden":
        # Event logs and outcomes have names of the user's own.
        section = _SECTIONS[keys[1 if len(keys) == 4 else -2]] if len(keys) > 1 else root
        known = [field.alias or name for name, field in section.model_fields.items()]
        homes = [name or "the top level" for name, model in _SECTIONS.items() if key in model.model_fields]
        near = [name for name in homes if (name in _IN_LOGS) == (keys[0] == "logs")]
        homes = near or [name for name in homes if name in ("logs", "defaults", "campaigns", "settings")]
        hint = f" It belongs under {' or '.join(homes)}." if homes else did_you_mean(key, known)
        return f"unknown key {quote(key)}.{hint or ' The keys here are ' + ', '.join(known) + '.'}"
    if error["type"] == "value_error":
        return f"{key}: {error['ctx']['error']}."
    if error["type"] in ("missing", "too_short"):
        return f"{key} is missing. Add it."
    value = error["input"]
    found = "empty" if value in (None, "") else "nested" if isinstance(value, dict | list) else quote(value)
    wanted = _SHAPES.get(error["type"]) or error["msg"].removeprefix("Input should be ")
    return f"{key} is {found}. " + ("Give it a value." if found == "empty" else f"It should be {wanted}.")


def json_schema() -> str:
    """The schema that lets an editor complete and check campaigns.yaml."""
    schema: dict[str, Any] = {
        "$schema": "https://json-schema.org/draft/2020-12/schema"
    } | Config.model_json_schema()
    # An editor would paste a section's default, with every key in it, when completing the section's name.
    for section in schema["properties"].values():
        section.pop("default", None)
    return json.dumps(schema, indent=2) + "\n"
