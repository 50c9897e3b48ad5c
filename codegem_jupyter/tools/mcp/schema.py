"""Any JSON Schema, made plain enough for Gemini and for Gemma's chat templates.

They reject or silently hide references, unions, untyped properties, most keywords, and properties
that are named like a keyword. So the model sees one type and one description for each value, and its
arguments are translated back before they are sent. The server still checks them against its own schema.
"""

import json
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from codegem_jupyter.messages import JSONObject

MAX_DEPTH = 8
MAX_STEPS = 5_000  # references can make a short schema unfold into a huge one
MAX_NAME = 64

_RESERVED = {"description", "type", "properties", "required", "nullable"}
_LIMITS = ("default", "format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_SIZES = ("minLength", "maxLength", "minItems", "maxItems")
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_EXAMPLES = {"string": "text", "boolean": True, "integer": 1, "number": 1.5}


@dataclass
class Shape:
    """One value, as the model sees it and as the server wants it."""

    types: list[str]  # what the server takes, apart from null
    description: str = ""
    choices: list[str] = field(default_factory=list)
    nullable: bool = False
    items: "Shape | None" = None
    properties: "dict[str, Property]" = field(default_factory=dict)  # by the name that the model sees
    recurs: bool = False  # its properties are those of an object around it, and are not spelled out again

    @classmethod
    def of(cls, schema: JSONObject) -> "Shape":
        return _Reader(schema).shape({**schema, "type": "object"})

    @property
    def type(self) -> str:
        """A value that may have several types travels as text."""
        return self.types[0] if len(self.types) == 1 else "string"

    @property
    def required(self) -> list[str]:
        return [name for name, one in self._shown.items() if one.required and not one.shape.nullable]

    @property
    def _shown(self) -> "dict[str, Property]":
        return {} if self.recurs else self.properties

    def schema(self) -> JSONObject:
        plain: JSONObject = {"type": self.type}
        if self.description:
            plain["description"] = self.description
        if self.choices:
            plain["enum"] = self.choices
        if self.items:
            plain["items"] = self.items.schema()
        if self.type == "object":
            plain["properties"] = {name: one.shape.schema() for name, one in self._shown.items()}
            plain["required"] = self.required
        return plain

    def example(self) -> Any:
        if self.type == "object":
            return {name: self.properties[name].shape.example() for name in self.required}
        if self.items:
            return [self.items.example()]
        return self.choices[0] if self.choices else _EXAMPLES[self.type]

    def restore(self, value: Any) -> Any:
        """The model's `value` in the server's terms."""
        if isinstance(value, str) and len(self.types) > 1:
            return self._decoded(value)
        if isinstance(value, list) and self.items:
            return [self.items.restore(item) for item in value]
        if isinstance(value, dict):
            known = self.properties
            nulls = {one.name: None for one in known.values() if one.required and one.shape.nullable}
            others = {name: item for name, item in value.items() if name not in known}
            given = {one.name: one.shape.restore(value[name]) for name, one in known.items() if name in value}
            return nulls | others | given
        return value

    def _decoded(self, text: str) -> Any:
        try:
            value = json.loads(text)
            spelled = json.dumps(value, allow_nan=False)
        except (ValueError, RecursionError):
            return text
        kind = _TYPES.get(type(value))
        is_wanted = kind in self.types or (kind == "integer" and "number" in self.types)
        # "1.10" may be a version: where text is allowed too, decode only what loses nothing.
        is_lossless = kind in ("array", "object") or spelled == text or "string" not in self.types
        return value if kind != "string" and is_wanted and is_lossless else text


@dataclass(frozen=True)
class Property:
    name: str  # the server's
    shape: Shape
    required: bool


def plain_name(name: str, taken: Container[str] = ()) -> str:
    """`name` in the letters and length that every provider accepts."""
    name = re.sub(r"^(?![A-Za-z_])|\W", "_", name, flags=re.ASCII)[:MAX_NAME]
    candidate, number = f"{name}_" if name in _RESERVED else name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name[: MAX_NAME - 6]}_{number}"
    return candidate


class _Reader:
    def __init__(self, root: JSONObject) -> None:
        self._root = root
        self._steps = 0
        self._enclosing: list[tuple[object, Shape]] = []  # the objects being read, with their properties

    def shape(self, schema: object, depth: int = 0) -> Shape:
        options = list(self._options(schema, MAX_DEPTH))
        kinds = [_types_of(option) for option in options]
        real = [option for option, kind in zip(options, kinds, strict=True) if kind != ["null"]]
        types = [kind for kind in _TYPES.values() if any(kind in some for some in kinds)]
        if "number" in types and "integer" in types:
            types.remove("integer")
        shape = Shape(types or ["string"], nullable=any("null" in some for some in kinds))
        choices = _choices(real)
        if types == ["string"]:
            shape.choices, choices = [choice for choice in choices if isinstance(choice, str)], []
        shape.description = _description(real, types, choices)
        has_room = depth < MAX_DEPTH and self._steps < MAX_STEPS
        if shape.type == "array":
            items = {"anyOf": [option.get("items") for option in real]} if has_room else {}
            shape.items = self.shape(items, depth + 1)
        elif shape.type == "object" and has_room:
            self._add_properties(shape, real, depth)
        return shape

    def _add_properties(self, shape: Shape, options: list[JSONObject], depth: int) -> None:
        """Those of all of the options. One is required if every option requires it."""
        schemas: dict[str, list[object]] = {}
        for option in options:
            for name, schema in _part(option, "properties", dict).items():
                schemas.setdefault(name, []).append(schema)
        if outer := next((outer for same, outer in self._enclosing if same == schemas), None):
            shape.properties, shape.recurs = outer.properties, True
            shape.description = f"{shape.description} (has {', '.join(schemas)} again)".strip()
            return
        self._enclosing.append((schemas, shape))
        for name, variants in schemas.items():
            shown = name if plain_name(name) == name else plain_name(name, schemas.keys() | shape.properties)
            inner = self.shape({"anyOf": variants}, depth + 1)
            inner.description = inner.description or name or shown
            required = all(name in _part(option, "required", list) for option in options)
            shape.properties[shown] = Property(name, inner, required)
        self._enclosing.pop()

    def _options(self, schema: object, hops: int) -> Iterator[JSONObject]:
        """The alternatives that `schema` allows, none of them a reference or a combination."""
        flat = self._flattened(schema, hops)
        union = _part(flat, "anyOf", list) or _part(flat, "oneOf", list)
        if not union or hops <= 0 or (len(union) > 1 and self._steps >= MAX_STEPS):
            yield flat
            return
        shared = {key: value for key, value in flat.items() if key not in ("anyOf", "oneOf")}
        for member in union:
            yield from (_merged(option, shared) for option in self._options(member, hops - 1))

    def _flattened(self, schema: object, hops: int) -> JSONObject:
        """`schema` together with what its `$ref` and `allOf` stand for."""
        self._steps += 1
        if not isinstance(schema, dict):
            return {}
        flat = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
        parts = [self._target(schema["$ref"])] if "$ref" in schema else []
        for part in (*parts, *_part(schema, "allOf", list)):
            if hops > 0 and self._steps < MAX_STEPS:
                flat = _merged(self._flattened(part, hops - 1), flat)
        return flat

    def _target(self, reference: object) -> object:
        """What a reference within the schema points to. Others are never fetched, and allow anything."""
        origin, *steps = unquote(str(reference)).split("/")
        target: object = self._root if origin == "#" else None
        for step in steps:
            if isinstance(target, list):
                target = {str(index): item for index, item in enumerate(target)}
            key = step.replace("~1", "/").replace("~0", "~")
            target = target.get(key) if isinstance(target, dict) else None
        return target


def _part(schema: JSONObject, keyword: str, kind: type) -> Any:
    """The keyword's value, or an empty one where it is absent or malformed."""
    value = schema.get(keyword)
    return value if isinstance(value, kind) else kind()


def _merged(base: JSONObject, over: JSONObject) -> JSONObject:
    properties = _part(base, "properties", dict) | _part(over, "properties", dict)
    required = _part(base, "required", list) + _part(over, "required", list)
    return base | over | {"properties": properties, "required": required}


def _types_of(option: JSONObject) -> list[str]:
    if declared := option.get("type"):
        return declared if isinstance(declared, list) else [declared]
    if choices := _choices([option]):
        return [_TYPES.get(type(choice), "null") for choice in choices]
    if option.get("properties") or option.get("items"):
        return ["object" if option.get("properties") else "array"]
    return list(_TYPES.values())


def _choices(options: list[JSONObject]) -> list[Any]:
    """The values that the options allow between them; nothing if one of them is open."""
    lists = [[option["const"]] if "const" in option else _part(option, "enum", list) for option in options]
    unique = {json.dumps(choice): choice for choices in lists for choice in choices}
    return list(unique.values()) if all(lists) else []


def _description(options: list[JSONObject], types: list[str], choices: list[Any]) -> str:
    """The server's own words, and then in words what the dropped keywords said."""
    first = options[0] if options else {}
    words = next(filter(None, (_part(option, "description", str) for option in options)), "")
    limits = {key: first[key] for key in _LIMITS + _SIZES if first.get(key) is not None}
    notes = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in limits.items()]
    if choices:
        notes.append(f"one of {json.dumps(choices, ensure_ascii=False)}")
    elif len(types) > 1:
        notes.append(f"{' or '.join(types)}; write anything but a string as JSON")
    return f"{words} ({', '.join(notes)})".strip() if notes else words
