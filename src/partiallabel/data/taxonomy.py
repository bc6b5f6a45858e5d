"""Groups of classes, to any depth."""

from collections import defaultdict
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from partiallabel.errors import InputError


class Taxonomy:
    """`edges` are (parent, child) names. The leaves are the classes."""

    def __init__(self, edges: Iterable[tuple[str, str]], source: str = "The taxonomy") -> None:
        self.edges = list(dict.fromkeys(edges))
        self.children: dict[str, list[str]] = defaultdict(list)
        for parent, child in self.edges:
            # A root is a child of "", so that a class can stand alone.
            self.children[parent].append(child)
        roots = self.children.pop("", [])
        self.children = dict(self.children)
        try:
            below_first = list(TopologicalSorter(self.children).static_order())
        except CycleError as error:
            cycle = " > ".join(reversed(error.args[1][-12:]))
            raise InputError(f"{source} has a cycle: {cycle}. Remove one of these rows.") from None
        self.names = list(dict.fromkeys(below_first + roots))
        self.depth = dict.fromkeys(self.names, 0)
        for name in reversed(below_first):
            for child in self.children.get(name, ()):
                self.depth[child] = max(self.depth[child], self.depth[name] + 1)

    @property
    def leaves(self) -> list[str]:
        return [name for name in self.names if name not in self.children]

    def below(self, name: str) -> set[str]:
        """The classes that `name` stands for."""
        seen, waiting = {name}, [name]
        while waiting:
            fresh = set(self.children.get(waiting.pop(), ())) - seen
            seen |= fresh
            waiting += fresh
        return {node for node in seen if node not in self.children}
