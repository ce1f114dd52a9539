"""What became of a record in each step, from the places where it was found. Nothing here is guessed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from flakemill.formats.names import Record
from flakemill.host.inspection.stages import Stage
from flakemill.host.inspection.value_text import same


@dataclass(slots=True)
class Place:
    """Where a stage holds a record, or a document of tokens."""

    stage: str
    file: str
    position: int
    id: str | None
    unit: str = "document"
    record: Record | None = None
    tokens: range | None = None


@dataclass(slots=True, eq=False)
class Way:
    ids: Sequence[str]  # several, where it is not known what `with_ids` called the record's file
    places: list[Place] = field(default_factory=list)
    drops: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # by stage


def told(way: Way, stages: dict[str, Stage]) -> dict[str, Any]:
    """As `--json` prints it. `in_result` is None if it cannot be told."""
    places = {name: [place for place in way.places if place.stage == name] for name in stages}
    holds: dict[str, bool | None] = {}
    steps = []
    for name, stage in stages.items():
        before = [place for other in stage.reads for place in places[other]]
        drops = way.drops.get(name, [])
        if places[name]:
            is_new = stage.reads and not before
            doubt = "Where it came from cannot be told, as no input was found to hold it." if is_new else None
        else:
            arrived = max((len(places[other]) for other in stage.reads), default=0)
            may_arrive = not stage.reads or any(holds[other] is None for other in stage.reads)
            doubt = _doubt(stage, way, arrived, may_arrive)
        holds[name] = True if places[name] else None if doubt else False
        if places[name] or drops or (doubt and before):
            steps.append(
                {
                    "step": name,
                    "records": [_record(stage, it, before) for it in places[name] if it.tokens is None],
                    "documents": [_document(stage, it) for it in places[name] if it.tokens is not None],
                    "drops": drops,
                    "doubt": doubt,
                }
            )
    only_id = way.ids[0] if len(way.ids) == 1 else None
    found_id = next((place.id for place in way.places if place.id is not None), only_id)
    return {"id": found_id, "in_result": holds[name], "steps": steps}


def _doubt(stage: Stage, way: Way, arrived: int, may_arrive: bool) -> str | None:
    """Why a stage in which the record was not found may hold it all the same."""
    if not (arrived or may_arrive):
        return None
    if stage.unsearched:
        return "It may be here, in a file that could not be searched."
    if not stage.reads or not (stage.records or stage.tokens):  # a source, or a tokenizer
        return None
    lacks_ids = stage.ids.are_lacking or not (stage.ids.files and way.ids)
    # A script that goes over its input twice may drop a record once, and write it the other time.
    reads_once = stage.step and stage.step.manifest.counts.get("rows", 0) <= stage.step.manifest.rows_to_write
    if not may_arrive and len(way.drops.get(stage.name, ())) >= arrived and (reads_once or not lacks_ids):
        return None
    if lacks_ids:
        lacking = "This step keeps no ids, or not all" if way.ids else "The record has no id"
        return f"{lacking}, so it cannot be followed here."
    return "Nothing here has its id, and no ledger says why. The script left it out, or changed the id."


def _record(stage: Stage, place: Place, before: list[Place]) -> dict[str, Any]:
    """`changes` is None where it is not known which record it was before."""
    earlier, record = [it.record for it in before if it.record is not None], place.record or {}
    changes: dict[str, dict[str, Any]] | None = None
    if any(same(it, record) for it in earlier):
        changes = {}
    elif earlier and all(same(it, earlier[0]) for it in earlier):
        sides = {"before": earlier[0], "after": record}
        changes = {
            name: {side: it[name] for side, it in sides.items() if name in it}
            for name in earlier[0] | record
            if not (name in earlier[0] and name in record and same(earlier[0][name], record[name]))
        }
    where = {"file": place.file, "split": stage.splits.get(place.file), "unit": place.unit}
    return where | {"line": place.position, "record": record, "changes": changes}


def _document(stage: Stage, place: Place) -> dict[str, Any]:
    tokens = range(0) if place.tokens is None else place.tokens
    where = {"file": place.file, "split": stage.splits.get(place.file), "document": place.position}
    return where | {"start": tokens.start, "stop": tokens.stop}
