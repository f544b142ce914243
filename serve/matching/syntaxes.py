"""Picks the reader and the outline's builder for a syntax of arguments."""

from serve.matching.elements import ElementOutlineBuilder, ElementReadings
from serve.matching.outline import Outline
from serve.matching.outline_builder import OutlineBuilder
from serve.matching.readings import Readings
from serve.model.arguments import ArgumentSyntax, ElementSyntax


def readings_of(syntax: ArgumentSyntax, separators: tuple[str, str]) -> Readings:
    return (ElementReadings if isinstance(syntax, ElementSyntax) else Readings)(syntax, separators)


def builder_of(
    outline: Outline, separators: tuple[str, str], syntax: ArgumentSyntax | None
) -> OutlineBuilder:
    kind = ElementOutlineBuilder if isinstance(syntax, ElementSyntax) else OutlineBuilder
    return kind(outline, separators, syntax)
