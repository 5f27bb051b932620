"""YAML as written: every value stays text until its key's type is known, and remembers its line.

YAML's own typing would turn `treated: No` into false and a campaign named 007 into 7.
"""

from dataclasses import dataclass, field
from typing import Any

import yaml

from rnnm_dagster import limits
from rnnm_dagster.errors import InputError
from rnnm_dagster.messages import Problems, quote

Location = tuple[str | int, ...]


@dataclass
class Document:
    label: str
    content: Any = None
    problems: Problems = field(default_factory=Problems)
    lines: dict[Location, int] = field(default_factory=dict)

    def where(self, location: Location) -> str:
        while location and location not in self.lines:
            location = location[:-1]
        return f"{self.label}, line {self.lines[location]:,}" if location else self.label


def parse(text: str, label: str) -> Document:
    document = Document(label)
    try:
        root = yaml.compose(text, Loader=yaml.SafeLoader)
        document.content = None if root is None else _plain(root, (), document)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        began = error.context_mark
        context = f", {error.context} from line {began.line + 1}" if began and error.context else ""
        raise InputError(
            f"{label}, line {mark.line + 1 if mark else 1}: not valid YAML ({error.problem}{context}). "
            'Indent with spaces, and put quotes round text that has *, : or #, as in "*_before".'
        ) from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{label}: not plain YAML. Remove control characters and endless nesting.") from None
    return document


def _plain(node: yaml.Node, location: Location, document: Document) -> Any:
    limits.refuse_above(limits.CONFIG_VALUES, len(document.lines), "values", document.label, "Use patterns")
    document.lines.setdefault(location, node.start_mark.line + 1)
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*location, index), document) for index, item in enumerate(node.value)]
    own: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for key, value in node.value:
        line, name = key.start_mark.line + 1, str(key.value)
        if key.tag.endswith(":merge"):
            shared = _plain(value, (*location, name, line), document)
            for part in shared if isinstance(shared, list) else [shared]:
                if not isinstance(part, dict):
                    raise InputError(f"{document.label}, line {line}: << needs keys and values to merge.")
                merged = part | merged
        elif not isinstance(key, yaml.ScalarNode):
            document.problems.add(f"{document.label}, line {line}: a key must be plain text.")
        elif name in own:
            first = document.lines[(*location, name)]
            document.problems.add(
                f"{document.label}, line {line}: {quote(name)} is already set on line {first}. Keep one."
            )
        else:
            document.lines[(*location, name)] = line
            own[name] = _plain(value, (*location, name), document)
    return merged | own
