"""The value types of the protocol, and the one strict converter that checks them.

Annotate an attrs field with one of these types and `structure` enforces it. Fields are snake_case here and
camelCase in JSON. A field that defaults to None may be left out, but may not be null unless it is `OrNull`.
"""

import math
import re
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import attrs
from cattrs import BaseValidationError, Converter
from cattrs.errors import AttributeValidationNote
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

from agentbridge import limits
from agentbridge.errors import InvalidInput

Document = dict[str, Any]
_Hook = Callable[[Any, Any], Any]

_SURROGATE = re.compile(r"[\ud800-\udfff]")


class Rule:
    def apply(self, value: Any) -> Any:
        """Return the value to keep, or raise ValueError with what it must be. The value may be secret."""
        raise NotImplementedError


@attrs.frozen
class Text(Rule):
    """Free text. Node leaves a lone surrogate where it cuts a string, which we mend unless `verbatim`."""

    shortest: int = 0
    longest: int = limits.SAFE_INTEGER
    verbatim: bool = False

    def apply(self, value: Any) -> str:
        if type(value) is not str:
            raise ValueError("must be text")
        if not self.shortest <= len(value) <= self.longest:
            raise ValueError(f"must have {self.shortest} to {self.longest:,} characters")
        return value if self.verbatim or value.isascii() else _SURROGATE.sub("\ufffd", value)


@attrs.frozen
class Matching(Rule):
    pattern: re.Pattern[str]
    wanted: str

    def apply(self, value: Any) -> str:
        if type(value) is not str or not self.pattern.fullmatch(value):
            raise ValueError(f"must be {self.wanted}")
        return value


@attrs.frozen
class Whole(Rule):
    least: int = 0
    most: int = limits.SAFE_INTEGER

    def apply(self, value: Any) -> int:
        # JavaScript has one type of number, so 1.0 is as whole as 1.
        if type(value) not in (int, float) or not self.least <= value <= self.most or value % 1:
            raise ValueError(f"must be a whole number from {self.least} to {self.most:,}")
        return int(value)


@attrs.frozen
class Items(Rule):
    fewest: int = 0
    most: int = limits.SAFE_INTEGER

    def apply(self, value: Any) -> Any:
        if type(value) is not list:
            raise ValueError("must be a list")
        if not self.fewest <= len(value) <= self.most:
            raise ValueError(f"must have {self.fewest} to {self.most:,} items")
        return value


NAME = Matching(
    re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"),
    "1 to 64 letters, digits, dots, underscores or hyphens, starting with a letter or digit",
)
UUID = Matching(
    re.compile(r"(?ai)[0-9a-f]{8}-[0-9a-f]{4}-[1-8][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}|0{8}(-0{4}){3}-0{12}"),
    "a UUID",
)

Name = Annotated[str, NAME]
Uuid = Annotated[str, UUID]
Hex64 = Annotated[str, Matching(re.compile(r"[0-9a-f]{64}"), "64 lower-case hex digits")]
Token = Annotated[str, Text(1, 128)]
Label = Annotated[str, Text(0, 4096)]
Port = Annotated[int, Whole(1, 65535)]
# Not a `type` statement, which the converter would have to see through.
T = TypeVar("T")
OrNull = Annotated[T | None, "null is a value"]


def utf16_length(text: str) -> int:
    """The length as a Node broker counts it."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def clip(text: str, units: int) -> str:
    """At most `units` UTF-16 units of `text`, never half a character."""
    return text[:units].encode("utf-16-le", "replace")[: 2 * units].decode("utf-16-le", "ignore")


def structure[T](value: object, kind: type[T], called: str = "") -> T:
    """Check JSON data against `kind`, or raise InvalidInput naming the field at fault (within `called`)."""
    try:
        return _converter.structure(value, kind)
    except (BaseValidationError, ValueError) as error:
        raise InvalidInput(_explain(error, called)) from None


def unstructure(value: object) -> Document:
    document: Document = _converter.unstructure(value)
    return document


def _explain(error: Exception, where: str) -> str:
    while isinstance(error, BaseValidationError):
        error = error.exceptions[0]
        for note in getattr(error, "__notes__", ()):
            if isinstance(note, AttributeValidationNote):
                where = f"{where}.{_camel_case(note.name)}".lstrip(".")
    return f"{where or 'the value'} {'is missing' if isinstance(error, KeyError) else error}"


def _camel_case(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name.rstrip("_"))


def _boolean(value: Any, _: Any) -> bool:
    if type(value) is not bool:
        raise ValueError("must be true or false")
    return value


def _amount(value: Any, _: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value < math.inf:
        raise ValueError("must be a number, not below 0")
    # As an int, it could be multiplied past what SQLite and orjson take.
    return float(min(value, limits.SAFE_INTEGER))


def _object(value: Any, _: Any = None) -> Any:
    if type(value) is not dict:
        raise ValueError("must be an object")
    return value


def _is_choice(kind: Any) -> bool:
    origin: object = typing.get_origin(kind)
    return origin is typing.Literal


def _choice_hook(kind: Any) -> _Hook:
    choices = typing.get_args(kind)

    def hook(value: Any, _: Any) -> Any:
        if value not in choices or type(value) is bool:
            raise ValueError(f"must be one of {', '.join(map(str, choices))}")
        return value

    return hook


def _rule_of(kind: Any) -> Rule | None:
    if typing.get_origin(kind) is list:
        return Items()
    return next((note for note in getattr(kind, "__metadata__", ()) if isinstance(note, Rule)), None)


def _rule_hook(kind: Any) -> _Hook:
    apply = typing.cast(Rule, _rule_of(kind)).apply
    if typing.get_origin(kind) is Annotated:
        kind = kind.__origin__
    if typing.get_origin(kind) is not list:
        return lambda value, _: apply(value)
    (item,) = typing.get_args(kind)
    item_hook = _converter.get_structure_hook(item)
    return lambda value, _: [item_hook(each, item) for each in apply(value)]


def _field_hook(field: attrs.Attribute[Any]) -> _Hook:
    kind = field.type
    if field.default is None and typing.get_origin(kind) in (typing.Union, types.UnionType):
        kind = typing.get_args(kind)[0]
    hook = _converter.get_structure_hook(kind)
    return lambda value, _: hook(value, kind)


def _is_record(kind: Any) -> bool:
    return isinstance(kind, type) and attrs.has(kind)


def _class_hook(kind: Any) -> _Hook:
    fields: dict[str, Any] = {
        field.name: override(rename=_camel_case(field.name), struct_hook=_field_hook(field))
        for field in attrs.fields(kind)
    }
    hook = make_dict_structure_fn(kind, _converter, **fields)
    return lambda value, _: hook(_object(value), kind)


def _class_writer(kind: Any) -> Callable[[Any], Document]:
    fields: dict[str, Any] = {
        field.name: override(rename=_camel_case(field.name), omit_if_default=field.default is None)
        for field in attrs.fields(kind)
    }
    return make_dict_unstructure_fn(kind, _converter, **fields)


_converter = Converter()
_converter.register_structure_hook(bool, _boolean)
_converter.register_structure_hook(float, _amount)
_converter.register_structure_hook_func(lambda kind: kind == Document, _object)
_converter.register_structure_hook(int, _rule_hook(Annotated[int, Whole()]))
_converter.register_structure_hook(str, _rule_hook(Annotated[str, Text()]))
_converter.register_structure_hook_factory(_is_choice, _choice_hook)
_converter.register_structure_hook_factory(lambda kind: _rule_of(kind) is not None, _rule_hook)
_converter.register_structure_hook_factory(_is_record, _class_hook)
_converter.register_unstructure_hook_factory(_is_record, _class_writer)
