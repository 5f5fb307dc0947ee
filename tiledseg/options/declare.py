"""How an option is declared, and what follows from that for keywords and their documentation."""

import dataclasses
import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

from tiledseg.errors import InputError

Function = TypeVar("Function", bound=Callable[..., object])
Unchecked: TypeAlias = Any
"""A value as a user gave it."""

Check = Callable[[str, Unchecked], object]
"""Takes an option's name and value, and returns the value in its plain form or refuses it."""


@dataclass(frozen=True)
class Option:
    """All that is known of an option besides its name, type and default.

    Attributes
    ----------
    help : str
    parse : callable
        Reads the option from text.
    check : Check or None
    shown_as : str or None
        The value's place in a usage line.
    choices : tuple of str
    is_repeated : bool
        Whether its flag may be given several times, to make a list.
    aliases : tuple of str
        Other flags.
    label : str or None
        The name of its field in a viewer, if it has one.
    """

    help: str
    parse: Callable[[str], object] = str
    check: Check | None = None
    shown_as: str | None = None
    choices: tuple[str, ...] = ()
    is_repeated: bool = False
    aliases: tuple[str, ...] = ()
    label: str | None = None

    @property
    def names_files(self) -> bool:
        """Whether its value is a path, or a list of them."""
        return self.shown_as in ("FILE", "OUT", "PATH")

    @property
    def is_list(self) -> bool:
        """Whether its text may have any number of items."""
        return (self.shown_as or "").endswith(("...", "LIST"))

    def checked(self, name: str, value: object) -> object:
        """Return a value in its plain form, or refuse it."""
        if self.choices and not (isinstance(value, str) and value in self.choices):
            raise InputError(f"`{name}=` must be {' or '.join(self.choices)}, not {value!r}")
        return self.check(name, value) if self.check else value

    def read(self, name: str, text: str) -> object:
        """Return the value that a user typed, or refuse it."""
        try:
            return self.checked(name, self.parse(text))
        except ValueError as error:
            raise InputError(f"`{name}=` cannot be {text!r}: {error}") from error


def option(help: str, *, default: object = None, **details: Any) -> Any:
    """Declare a field of an `OptionGroup`. The details are those of `Option`."""
    return dataclasses.field(default=default, metadata={"option": Option(help, **details)})


@dataclass(frozen=True)
class OptionGroup:
    """Options that belong together. Their values are checked when a group is made."""

    title: ClassVar[str]

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            declared = field.metadata["option"]
            plain = field.default if value is None else declared.checked(field.name, value)
            object.__setattr__(self, field.name, plain)

    @classmethod
    def declared(cls) -> dict[str, Option]:
        """Return the options by name.

        Examples
        --------
        >>> import tiledseg
        >>> tiledseg.ImageOptions.declared()["level"].label
        'Pyramid level'
        """
        return {field.name: field.metadata["option"] for field in dataclasses.fields(cls)}

    @classmethod
    def among(cls, keywords: Mapping[str, Unchecked]) -> Self:
        """Return the group from those of some keywords that belong to it.

        Examples
        --------
        >>> import tiledseg
        >>> tiledseg.ImageOptions.among({"level": 1, "min_area": 20}).given()
        {'level': 1}
        """
        return cls(**{name: keywords[name] for name in cls.declared() if name in keywords})

    @classmethod
    def of(cls, keywords: Mapping[str, Unchecked]) -> Self:
        """Return the group from keywords that must all belong to it.

        Examples
        --------
        >>> import tiledseg
        >>> tiledseg.ImageOptions.of({"level": 1}).level
        1
        """
        refuse_unknown(keywords, cls)
        return cls(**keywords)

    def given(self) -> dict[str, Unchecked]:
        """Return the options that differ from their defaults, as keywords.

        Examples
        --------
        >>> import tiledseg
        >>> tiledseg.ImageOptions(level=1, series=None).given()
        {'level': 1}
        """
        keywords = {}
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            # An array cannot be compared, and only options without a default can be one.
            if value is not None and (field.default is None or value != field.default):
                keywords[field.name] = value
        return keywords

    def updated(self, **changes: Unchecked) -> Self:
        """Return the group with other values. None brings a default back.

        Examples
        --------
        >>> import tiledseg
        >>> tiledseg.ImageOptions(level=1).updated(level=None, mpp=0.5).given()
        {'mpp': 0.5}
        """
        return dataclasses.replace(self, **changes)


def refuse_unknown(keywords: Mapping[str, object], *groups: type[OptionGroup]) -> None:
    """Raise as Python does for a keyword that a function does not take."""
    if unknown := set(keywords).difference(*(group.declared() for group in groups)):
        raise TypeError(f"unknown option: {', '.join(sorted(unknown))}")


def takes(*groups: type[OptionGroup]) -> Callable[[Function], Function]:
    """Show a function's ``**options`` in its signature and docstring, for `help` and editors."""

    def describe(function: Function) -> Function:
        signature = inspect.signature(function)
        parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
        lines = ["Other Parameters", "----------------"]
        for group in groups:
            for field in dataclasses.fields(group):
                kind = inspect.Parameter.KEYWORD_ONLY
                parameters.append(inspect.Parameter(field.name, kind, default=field.default))
                summary = textwrap.fill(field.metadata["option"].help, 90)
                lines.append(f"{field.name} : {inspect.formatannotation(field.type)}")
                lines.append(textwrap.indent(summary, "    "))
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", *lines])
        return function

    return describe
