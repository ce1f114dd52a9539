"""Finding a record in every source and result of a pipeline, and in the ledgers between them."""

import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from flakemill._sequences import listed
from flakemill.errors import FlakemillError, InvalidValueError
from flakemill.formats.names import Options, format_of
from flakemill.host.inspection.ledger_search import Ledgers
from flakemill.host.inspection.record_search import MOST_IDS, FileSearch, SeenIds, Wanted, id_of
from flakemill.host.inspection.record_way import Place, Way, told
from flakemill.host.inspection.stages import Stage
from flakemill.tokens import TokenArray
from flakemill.tokens.document_ids import IdFile
from flakemill.tokens.files import read_pair

_AT_ONCE = 4096  # records that are followed together, which bounds the memory
_THREADS = 4
_LISTED = 3


class Tracer:
    """Gives the way of every record that it finds, and notes in the stages what it cannot read."""

    def __init__(self, stages: dict[str, Stage]) -> None:
        self.stages = stages
        self._namings = cache(self._namings_of)  # asked only after a search
        self._ledgers = Ledgers({name: stage.step for name, stage in stages.items() if stage.step})

    def by_id(self, id: str) -> Iterator[dict[str, Any]]:
        return self._follow([Way([id])])

    def by_text(self, phrase: str) -> Iterator[dict[str, Any]]:
        places = self._search(Wanted(phrase=phrase))
        ways = {it.id: Way([it.id]) for it in places if it.id is not None}
        nameless = [(place, self._given_ids(place)) for place in places if place.id is None]
        others = [Way(ids, [place]) for place, ids in nameless if ways.keys().isdisjoint(ids)]
        return self._follow([*ways.values(), *others])

    def by_token(self, file: str, position: int) -> Iterator[dict[str, Any]]:
        name = file.removesuffix(".idx").removesuffix(".bin") + ".bin"
        known = [(stage, own) for stage in reversed(self.stages.values()) for own in stage.tokens]
        real = os.path.realpath(name)
        for stage, own in known:
            if name == own or real == os.path.realpath(stage.tokens[own]):
                tokens = TokenArray.open(stage.tokens[own].with_suffix(""))
                place = _document(stage, own, tokens, tokens.documents_in(position)[0].number)
                return self._follow([Way([] if place.id is None else [place.id], [place])])
        example = f"Name one as the result does, such as {known[0][1]}" if known else "It has none"
        raise InvalidValueError(f"--token: {file} is not a token file of {list(self.stages)[-1]}. {example}.")

    def gaps(self) -> list[str]:
        """What the searches so far could not look at."""
        return [
            f"Not searched in {name}: {listed(list(stage.unsearched), _LISTED)}."
            for name, stage in self.stages.items()
            if stage.unsearched
        ]

    def blind_spots(self, *, for_text: bool) -> list[str]:
        """Where a record may be that was found nowhere."""
        if for_text:
            names = [name for name, stage in self.stages.items() if stage.tokens]
            return [f"The token files of {name} were not searched, as they hold no text." for name in names]
        names = [name for name, stage in self.stages.items() if stage.reads and stage.ids.are_lacking]
        return [f"{name} keeps no ids, or not all, so no id finds those records." for name in names]

    def _given_ids(self, place: Place) -> list[str]:
        """What `with_ids` may have made for a record that has none."""
        names = self.stages[place.stage].names_of(place.file)
        return list(dict.fromkeys(f"{names[it]}:{place.position}" for it in self._namings(place.stage)))

    def _namings_of(self, name: str) -> list[int]:
        """Which of `names_of` the very next steps' ids were seen to use. If they have other ids, any."""
        stage = self.stages[name]
        seen = set[str]().union(*(it.ids.files for it in self.stages.values() if name in it.reads))
        used = {at for file in stage.records for at, it in enumerate(stage.names_of(file)) if it in seen}
        return sorted(used) or list(range(len(stage.names_of("")) if seen else 0))

    def _search(self, wanted: Wanted, known: Iterable[tuple[str, str, int]] = ()) -> list[Place]:
        """Records with no id are found by their positions, which a made id tells, or which are `known`."""
        positions: dict[object, set[int]] = {}
        for name, file, line in known:
            positions.setdefault((name, file), set()).add(line)
        for file, _, position in (id.rpartition(":") for id in wanted.ids):
            if position.isdecimal() and len(position) < 20:
                positions.setdefault(file, set()).add(int(position))

        def search(stage: Stage, file: str) -> list[Place]:
            found: list[Place] = []
            try:
                if file in stage.tokens:
                    found += _in_tokens(stage, file, wanted.ids)
                else:
                    own = set[int]().union(
                        *(positions.get(it, ()) for it in (*stage.names_of(file), (stage.name, file)))
                    )
                    found += self._in_records(stage, file, wanted, own)
            except (FlakemillError, OSError) as error:
                stage.unsearched[f"{file} cannot be read: {str(error).removesuffix('.')}"] = None
            return found

        jobs = [(stage, file) for stage in self.stages.values() for file in (*stage.records, *stage.tokens)]
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _THREADS)) as pool:
            return [place for found in pool.map(lambda job: search(*job), jobs) for place in found]

    def _in_records(self, stage: Stage, file: str, wanted: Wanted, positions: set[int]) -> Iterator[Place]:
        path = stage.records[file]
        options = self._ledgers.options.get(path.resolve()) or Options(format_of(file) or "files")
        if options.format == "files" and not (wanted.phrase or positions):
            return
        # A chart beside a step's records does not mean that the step has lost their ids.
        seen = SeenIds() if options.format == "files" else stage.ids
        search = FileSearch(path, replace(options, name=file), wanted, positions, seen)
        for position, record in search.run():
            kept = None if wanted.phrase else record  # a common phrase is in too many
            yield Place(stage.name, file, position, id_of(record), search.unit, kept)
        if bad := search.unreadable:
            more = f" and {len(bad) - 1:,} more" * (len(bad) > 1)
            stage.unsearched[f"{search.unit} {bad[0]}{more} of {file} may have it, and is no record"] = None

    def _follow(self, ways: list[Way]) -> Iterator[dict[str, Any]]:
        for start in range(0, len(ways), _AT_ONCE):
            some, by_id, known = [], dict[str, list[Way]](), {}
            for seed in ways[start : start + _AT_ONCE]:
                some.append(way := Way(seed.ids))
                for id in way.ids:
                    by_id.setdefault(id, []).append(way)
                for place in () if way.ids else seed.places:
                    way.places.append(place)
                    known[place.stage, place.file, place.position] = way
            for place in self._search(Wanted(by_id), known):
                if nameless := known.get((place.stage, place.file, place.position)):
                    nameless.places = [place]  # now with its record
                ids = self._given_ids(place) if place.id is None else [place.id]
                for way in {way for id in ids for way in by_id.get(id, ())}:
                    way.places.append(place)
            self._add_drops(some, by_id)
            yield from (told(way, self.stages) for way in some if way.places or way.drops)

    def _add_drops(self, ways: list[Way], by_id: dict[str, list[Way]]) -> None:
        """A ledger names a record by its place in a file, or by its id if no file holds it."""
        by_place: dict[tuple[Path | None, int], set[Way]] = {}
        for way in ways:
            for place in way.places:
                if path := self.stages[place.stage].records.get(place.file):
                    by_place.setdefault((path.resolve(), place.position), set()).add(way)
        for name, at, id, drop in self._ledgers.among(by_id, by_place):
            for way in by_place.get(at) or by_id[id or ""]:
                way.drops.setdefault(name, []).append(drop)


def _in_tokens(stage: Stage, file: str, ids: set[str]) -> Iterator[Place]:
    prefix = stage.tokens[file].with_suffix("")
    tokens = TokenArray.open(prefix)
    for first in (tokens.document_ids or [None])[: min(len(tokens), 1)]:
        stage.ids.add(first)
    if tokens.document_ids is None:
        return
    id_file = IdFile(read_pair(prefix))
    if next(id_file.find(None), None) is not None:
        stage.ids.add(None)
    if len(ids) > MOST_IDS:
        numbers = [
            number for number, id in enumerate(tokens.document_ids) if id is not None and str(id) in ids
        ]
    else:
        forms: list[str | int] = [id for id in ids if id.encode(errors="replace").decode() == id]
        forms += [int(id) for id in ids if re.fullmatch("0|-?[1-9][0-9]{0,99}", id)]
        numbers = sorted(number for id in forms for number in id_file.find(id))
    for number in numbers:
        yield _document(stage, file, tokens, number)


def _document(stage: Stage, file: str, tokens: TokenArray, number: int) -> Place:
    id = None if tokens.document_ids is None else tokens.document_ids[number]
    start, stop = map(int, tokens.offsets[number : number + 2])
    return Place(stage.name, file, number, None if id is None else str(id), tokens=range(start, stop))
