"""Which nodes give and read each value of a model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from opsmith.onnx.graph import Site


class Readers:
    def __init__(self, sites: Sequence[Site]) -> None:
        self._readers: defaultdict[str, list[Site]] = defaultdict(list)
        for site in sites:
            for name in site.proto.input:
                self._readers[name].append(site)
        self._makers = {(id(x.scope), name): x for x in sites for name in x.proto.output if name}
        graphs = {id(site.scope): site.scope.graph for site in sites}
        self._kept = {item.name for graph in graphs.values() for item in graph.output}

    def of(self, site: Site) -> list[Site]:
        """Of its one result, unless that is needed outside its graph too."""
        if site.node.output_count != 1:
            return []
        (name,) = filter(None, site.proto.output)
        readers = self._readers[name]
        is_inner = all(x.scope is site.scope and x.node.output_count == 1 for x in readers)
        return readers if is_inner and name not in self._kept else []

    def only_reader(self, site: Site) -> Site | None:
        """The node that alone reads its result, as its first input."""
        readers = self.of(site)
        return readers[0] if len(readers) == 1 and self.feeder(readers[0], 0) is site else None

    def feeder(self, site: Site, position: int) -> Site | None:
        """The node that gives this input, if nothing else needs its result."""
        if not site.node.has(position):
            return None
        maker = self._makers.get((id(site.scope), site.proto.input[position]))
        return maker if maker and self.of(maker) == [site] else None
