"""Drops the stores that nothing sees, and reuses arrays that are finished with."""

from __future__ import annotations

from hotloop.stencils.boxes import covers, is_most, is_whole, outside
from hotloop.stencils.passes.listing import Listing
from hotloop.stencils.passes.temporaries import temporaries
from hotloop.stencils.program import Buffer, Kind, Statement


def drop_unread(listing: Listing) -> None:
    readers = {buffer: set(positions) for buffer, positions in listing.readers().items()}
    for position, statement in reversed(list(listing.statements())):
        if listing.program.is_private(statement.buffer) and not readers.get(statement.buffer):
            listing[position] = None
            for read in statement.reads:
                readers[read.buffer].discard(position)


def drop_overwritten(listing: Listing) -> None:
    """Also cuts a fill or a copy down to the margins that the next statement leaves."""
    for position, statement in listing.statements():
        buffer = statement.buffer
        is_filler = is_whole(statement) and statement.value.op in ("const", "read") and not statement.locals
        is_filler &= not any(listing.aliases.may_share(read.buffer, buffer) for read in statement.reads)
        for later, other in listing.following(position, buffer):
            is_update = is_filler and other.buffer is buffer and is_most(other, listing.assumptions)
            if is_update and not any(
                listing.changes(read, position + 1, later) for read in (*statement.reads, statement.write)
            ):
                other = listing[later] = _seeing_through(other, statement)
            if any(listing.may_meet(statement.write, read) for read in other.reads):
                break
            if other.buffer is buffer and (is_update or covers(other.write, statement.write, listing.assumptions)):
                listing.entries[position].insert(outside(statement, other.write) if is_update else [])
                listing[position] = None
                break


def _seeing_through(reader: Statement, filler: Statement) -> Statement:
    return reader.rereading(filler.buffer, lambda access: filler.value_at(access.args))


def share_storage(listing: Listing) -> None:
    finished: dict[Buffer, int] = {}  # each array that may be reused, and the last position that needs it
    for position, uses in temporaries(listing).items():
        buffer = listing[position].buffer
        if buffer.kind is not Kind.ALLOCATED:
            continue
        form = (buffer.type, buffer.shape, buffer.order)
        spare = next(
            (b for b, last in finished.items() if last < position and (b.type, b.shape, b.order) == form), buffer
        )
        finished[spare] = max(listing.reach(position, use) for use in (position, *uses))
        for at in (position, *uses):
            listing[at] = listing[at].redirected(buffer, spare, target=True)
