"""Building HTML and XML as a tree, in which a string can only ever be text.

Every run writes a page, and a template engine's import alone would add a sixth to a short run.
"""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

from .text import inert

Node = Element | str | None | Iterable["Node"]


def tag(kind: str, /, *children: Node, **attributes: object) -> Element:
    """`kind` is a name and any classes, as in `td.number`. None is left out, as a child or an attribute."""
    name, *classes = kind.split(".")
    given = {"class": " ".join(classes) or None, **attributes}
    element = Element(name)
    for key, value in given.items():
        if value is not None:
            element.set(key.replace("_", "-"), inert(str(value)))
    _append(element, children)
    return element


def _append(parent: Element, node: Node) -> None:
    if isinstance(node, Element):
        parent.append(node)
    elif isinstance(node, str):
        if len(parent):
            parent[-1].tail = (parent[-1].tail or "") + inert(node)
        else:
            parent.text = (parent.text or "") + inert(node)
    elif node is not None:
        for child in node:
            _append(parent, child)
