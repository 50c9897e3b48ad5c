import json
import random
import re

import pytest

from codegem_jupyter.tools.mcp.schema import Shape

RESERVED = ["description", "type", "properties", "required", "nullable"]
TYPES = ["string", "integer", "number", "boolean", "array", "object"]


def assert_plain(schema):
    """What Gemini and Gemma's templates are known to take."""
    assert schema.keys() <= {"type", "description", "enum", "items", "properties", "required"}
    assert schema["type"] in TYPES
    assert all(isinstance(choice, str) for choice in schema.get("enum", ()))
    assert set(schema.get("required", ())) <= set(schema.get("properties", ()))
    if schema["type"] == "array":
        assert_plain(schema["items"])
    for name, inner in schema.get("properties", {}).items():
        assert name not in RESERVED
        assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name)
        assert inner["description"]
        assert_plain(inner)


def shape_of(value, **root):
    return Shape.of({"properties": {"x": value}, "required": ["x"], **root})


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ({"const": "a", "title": "X"}, {"type": "string", "description": "x", "enum": ["a"]}),
        (
            {"oneOf": [{"const": "a"}, {"const": "b"}]},
            {"type": "string", "description": "x", "enum": ["a", "b"]},
        ),
        ({"anyOf": [{"const": "a"}, {"type": "string"}]}, {"type": "string", "description": "x"}),
        ({"enum": [1, 2], "description": "Size"}, {"type": "integer", "description": "Size (one of [1, 2])"}),
        ({"type": ["integer", "null"], "minimum": 0}, {"type": "integer", "description": "(minimum: 0)"}),
        ({"type": ["integer", "number"]}, {"type": "number", "description": "x"}),
        ({"$ref": "#/$defs/a~1b", "description": "Near"}, {"type": "boolean", "description": "Near"}),
        ({"allOf": [{"$ref": "#/$defs/a~1b"}]}, {"type": "boolean", "description": "Far"}),
        (
            {"type": "object", "additionalProperties": False, "propertyNames": {"pattern": "a"}},
            {"type": "object", "description": "x", "properties": {}, "required": []},
        ),
    ],
)
def test_what_the_model_sees(given, shown):
    definitions = {"$schema": "x", "$defs": {"a/b": {"type": "boolean", "description": "Far"}}}
    assert shape_of(given, **definitions).schema()["properties"]["x"] == shown


def test_hidden_and_illegal_names_are_changed_and_changed_back():
    names = [*RESERVED, "type_", "$top", "dry-run", "dry_run", "2nd", "größe"]
    shape = Shape.of({"properties": {name: {"const": name} for name in names}, "required": names})
    assert_plain(shape.schema())
    assert shape.example()["type_"] == "type_"
    assert shape.restore(shape.example()) == {name: name for name in names}


@pytest.mark.parametrize(
    ("types", "written", "sent"),
    [
        (["string", "array"], '["a"]', ["a"]),
        (["string", "array"], "7", "7"),
        (["string", "number"], "7", 7),
        (["string", "number"], "1.10", "1.10"),
        (["string", "number"], "NaN", "NaN"),
        (["boolean", "number"], "1.10", 1.1),
        (None, '{"a": null}', {"a": None}),
        (None, '"a phrase"', '"a phrase"'),
        ("string", "[1]", "[1]"),
    ],
)
def test_a_value_of_several_types_travels_as_text(types, written, sent):
    assert shape_of({"type": types}).restore({"x": written}) == {"x": sent}


def test_a_required_value_that_may_be_null_may_be_left_out():
    shape = shape_of({"anyOf": [{"type": "string"}, {"type": "null"}]})
    assert (shape.schema()["required"], shape.restore({})) == ([], {"x": None})


def test_a_union_of_objects_offers_the_properties_of_all():
    cat = {
        "properties": {"kind": {"const": "cat"}, "lives": {"type": "integer"}},
        "required": ["kind", "lives"],
    }
    dog = {"properties": {"kind": {"const": "dog"}}, "required": ["kind"]}
    pet = shape_of({"oneOf": [cat, dog]}).schema()["properties"]["x"]
    assert (list(pet["properties"]), pet["required"]) == (["kind", "lives"], ["kind"])
    assert pet["properties"]["kind"]["enum"] == ["cat", "dog"]


def test_a_recursive_value_is_restored_at_every_level():
    shape = Shape.of({"properties": {"type": {"type": "string"}, "parts": {"items": {"$ref": "#"}}}})
    assert_plain(shape.schema())
    written = {"type_": "a", "parts": [{"type_": "b", "parts": [{"type": "c"}]}]}
    assert shape.restore(written) == {"type": "a", "parts": [{"type": "b", "parts": [{"type": "c"}]}]}


@pytest.mark.parametrize("keyword", ["properties", "anyOf", "allOf"])
def test_references_cannot_unfold_without_bound(keyword):
    def level(number):
        twenty = [{"$ref": f"#/$defs/{number + 1}"}] * 20
        return {
            keyword: {f"p{n}": ref for n, ref in enumerate(twenty)} if keyword == "properties" else twenty
        }

    plain = shape_of({"$ref": "#/$defs/0"}, **{"$defs": {str(n): level(n) for n in range(30)}}).schema()
    assert_plain(plain)
    assert len(json.dumps(plain)) < 300_000


def any_schema(rng, depth):
    if depth == 0 or rng.random() < 0.1:
        return rng.choice([True, None, 3, {}, [], {"type": rng.choice(TYPES)}])

    def some():
        return [any_schema(rng, depth - 1) for _ in range(rng.randrange(3))]

    makers = {
        "type": lambda: rng.choice(
            [*TYPES, "null", "date", ["string", "null"], ["array", "object"], 5, {"a": 1}]
        ),
        "properties": lambda: {rng.choice([*RESERVED, "a", "", "a b"]): schema for schema in some()},
        "required": lambda: rng.choice([["a", "type", "gone"], True]),
        "items": lambda: any_schema(rng, depth - 1),
        "$ref": lambda: rng.choice(["#", "#/properties/a", "#/anyOf/0", "other.json#/a", 7]),
        "enum": lambda: rng.sample(["a", 1, None, True, [1], {"a": 1}], rng.randrange(3)),
        "const": lambda: rng.choice(["a", 2.5, None]),
        "description": lambda: rng.choice(["Words", None, 4]),
        **dict.fromkeys(["anyOf", "oneOf", "allOf"], some),
    }
    return {keyword: makers[keyword]() for keyword in rng.sample(list(makers), rng.randrange(1, 5))}


def test_any_schema_however_malformed_comes_out_plain():
    for seed in range(300):
        rng = random.Random(seed)
        shape = Shape.of(
            {"properties": {"a": any_schema(rng, 4), "type": any_schema(rng, 4)}, "required": ["a"]}
        )
        assert_plain(shape.schema())
        assert "a" in shape.restore(shape.example())
