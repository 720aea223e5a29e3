"""Floods from a paired PC. Each takes a `Siege` and a scale, and says how much it sent."""

import base64
import contextlib
import hashlib
import itertools
import os

from agentbridge import limits
from agentbridge.wire import framing, pieces
from agentbridge.wire.pieces import Piece
from tests.fuzz import scripts
from tests.hardening.hose import line
from tests.support.stranger import new_id, peer

# One such character makes Python store all of a string at four bytes each.
WIDE = "\U0001f600"


def endless_line(siege, scale):
    return _hung_up_on(siege, scale, lambda: itertools.repeat(b"a" * limits.MIB, 64))


def deep_json(siege, scale):
    nests = itertools.cycle([b"[" * depth + b"]" * depth for depth in (1000, 100_000, 1_000_000)])
    return _hung_up_on(siege, 3 * scale, lambda: [b'{"type":' + next(nests) + b"}\n"])


def echoes_never_read(siege, scale):
    """The answers pile up at the broker until it gives up on us."""
    echoes = line(scripts.request("echo")[0]) * 10_000
    return _hung_up_on(siege, 1 + scale // 25, lambda: itertools.repeat(echoes, 200), deaf=True)


def tiny_arrays(siege, scale):
    padding = b",".join([b"[]"] * (limits.RECORD_BYTES // 3 - 100))
    with siege.dial() as hose:
        for _ in range(2 * scale):
            hose.write(b'{"type":"echo","rid":"%s","padding":[%s]}\n' % (new_id().encode(), padding))
        hose.await_answers(2 * scale)
    return f"{2 * scale} records of 2 MiB"


def echoes(siege, scale):
    return _pour(siege, itertools.repeat(scripts.request("echo"), 5000 * scale))


def sends(siege, scale):
    return _pour(siege, (scripts.request("send", message=siege.pest.message()) for _ in range(1000 * scale)))


def long_sends(siege, scale):
    body = WIDE + "a" * (limits.BODY_CHARACTERS - 2)
    return _pour(siege, (scripts.request("send", message=siege.pest.message(body)) for _ in range(20 * scale)))


def receipts(siege, scale):
    return _pour(siege, (scripts.request("receipt", id=new_id(), sender="nobody") for _ in range(1000 * scale)))


def snapshots(siege, scale):
    peers = [peer(f"peer-{number}", cwd=WIDE + "a" * 4000) for number in range(limits.SNAPSHOT_PEERS)]
    with siege.dial() as hose:
        for _ in range(5 * scale):
            hose.write(line({"type": "peers", "peers": peers}))
        hose.ask({"type": "echo"})
    return f"{5 * scale} snapshots of 1 MiB"


def bundles(siege, scale):
    return _pour(siege, (scripts.bundle(siege.pest)[0] for _ in range(30 * scale)))


def offers(siege, scale):
    """Each is cancelled, to make room for more."""
    steps = (scripts.endings(siege.pest) for _ in range(200 * scale))
    return _pour(siege, (step for offer, *_, cancel in steps for step in (offer, cancel)))


def manifest_pages(siege, scale):
    """Manifests that never end, as many at once as the broker will hold."""
    paths = [WIDE + "a" * (limits.PATH_UNITS - 2)] * 1000
    page, ids = {**_parties(siege), "last": False, "paths": paths, "sizes": [0] * 1000}, [new_id() for _ in range(5)]
    starts = range(0, 2000 * scale, 1000)
    return _pour(
        siege, (scripts.file_request(id, "agentbridge-offer", start=at, **page) for at in starts for id in ids)
    )


def chunks(siege, scale):
    """With no regard for the window."""
    id, count, data = new_id(), 20 * scale, os.urandom(limits.CHUNK_BYTES)
    content = {"data": base64.b64encode(data).decode(), "sha256": hashlib.sha256(data).hexdigest()}
    entries = [{"path": "big", "kind": "file", "size": count * len(data)}]
    steps = (scripts.file_request(id, "chunk", index=0, offset=at * len(data), **content) for at in range(count))
    return _pour_into(
        siege, scripts.file_request(id, "offer", **_parties(siege), entries=entries), steps, count * len(data)
    )


def bulk_frames(siege, scale):
    id, count, data = new_id(), 10 * scale, os.urandom(limits.CHUNK_BYTES)

    def frame(first):
        batch = [Piece(0, at * len(data), data, bytes(32), None) for at in range(first, first + 7)]
        return scripts.file_request(id, "agentbridge-data", b"".join(pieces.pack(batch)), pieces=7)

    size = 7 * count * len(data)
    offer = scripts.file_request(
        id, "agentbridge-offer", **_parties(siege), start=0, last=True, paths=["big"], sizes=[size]
    )
    return _pour_into(siege, offer, map(frame, range(0, 7 * count, 7)), size)


def compressed_zeros(siege, scale):
    """Each frame is a few hundred bytes, and expands to as much as a frame may."""
    id, count, data = new_id(), 3 * scale, bytes(limits.CHUNK_BYTES)

    def frame(first):
        batch = [Piece(0, at * len(data), data, bytes(32), None) for at in range(first, first + 8)]
        packed = b"".join(pieces.pack_compressed(batch, 1))
        return scripts.file_request(id, "agentbridge-data", packed, pieces=8, compressed=True)

    size = 8 * count * len(data)
    offer = scripts.file_request(
        id, "agentbridge-offer", **_parties(siege), start=0, last=True, paths=["big"], sizes=[size]
    )
    return _pour_into(siege, offer, list(map(frame, range(0, 8 * count, 8))), size)


def slices(siege, scale):
    """Of frames that never end."""
    part = bytes(limits.MIB)
    return _pour(siege, (scripts.file_request(new_id(), "agentbridge-slice", part, after=0) for _ in range(20 * scale)))


def cancels(siege, scale):
    return _pour(siege, (scripts.file_request(new_id(), "cancel") for _ in range(2000 * scale)))


def reconnects(siege, scale):
    for _ in range(20 * scale):
        with siege.dial():
            pass
    return f"{20 * scale:,} links"


def _parties(siege):
    return {"from": siege.pest.sender, "to": "console"}


def _pour(siege, steps):
    with siege.dial() as hose:
        return _pour_through(hose, steps)


def _pour_through(hose, steps):
    """Every request must get its answer, be that a refusal."""
    count, before = 0, hose.answers
    for record, attachment in steps:
        hose.write(b"".join(framing.encode(record, [attachment] if attachment else [])))
        count += 1
    hose.await_answers(before + count)
    return f"{count:,} requests"


def _pour_into(siege, offer, steps, size):
    id = offer[0]["payload"]["id"]
    with siege.dial() as hose:
        _pour_through(hose, [offer])
        _pour_through(hose, steps)
        assert siege.desk.call("transfer", id=id)["bytes"] == size
        _pour_through(hose, [scripts.file_request(id, "cancel")])
    return f"{size // limits.MIB:,} MiB"


def _hung_up_on(siege, times, outpouring, deaf=False):
    for _ in range(times):
        with siege.dial() as hose, contextlib.suppress(ConnectionError):
            hose.deaf = deaf
            for data in outpouring():
                hose.write(data)
            hose.deaf = False
            hose.ask({"type": "echo"})
            raise AssertionError("the broker kept the link")
    return f"{times} links, each cut off"


# `echoes_never_read` is not here, since it takes seconds at any scale.
FLOODS = [
    *(endless_line, deep_json, tiny_arrays, snapshots, reconnects, echoes, sends, long_sends, receipts),
    *(bundles, offers, manifest_pages, chunks, bulk_frames, compressed_zeros, slices, cancels),
]
