"""Groups of classes, to any depth."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from partiallabel.errors import InputError

Lineage = tuple[str, ...]  # A lineage is a path of names from the top of the tree.


def lineage_names(lineages: Iterable[Lineage]) -> dict[Lineage, str]:
    """Return a name for each node. Nodes that would share one get a path: `Billing > Other`."""
    nodes = dict.fromkeys(path[:end] for path in lineages for end in range(1, len(path) + 1))
    uses = Counter(node[-1] for node in nodes)
    return {node: node[-1] if uses[node[-1]] == 1 else " > ".join(node) for node in nodes}


class Taxonomy:
    """Groups of classes, from `edges` of (parent, child) names. The leaves are the classes."""

    # The columns that it was read from, coarsest first, if it had one per rank.
    ranks: Sequence[str] = ()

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

    @classmethod
    def from_lineages(cls, lineages: Iterable[Lineage], source: str = "The taxonomy") -> "Taxonomy":
        """Build the taxonomy from each class's path, which starts at its coarsest group."""
        names = lineage_names(lineages)
        return cls(((names.get(node[:-1], ""), name) for node, name in names.items()), source)

    @property
    def leaves(self) -> list[str]:
        return [name for name in self.names if name not in self.children]

    def below(self, name: str) -> set[str]:
        """Return the classes that a class or group stands for."""
        seen, waiting = {name}, [name]
        while waiting:
            fresh = set(self.children.get(waiting.pop(), ())) - seen
            seen |= fresh
            waiting += fresh
        return {node for node in seen if node not in self.children}
