"""Valid conversations of a paired PC. Each is a list of steps, and a step is a record and its attachment."""

import base64
import hashlib
import json

from blake3 import blake3

from agentbridge.wire import compression, features, files, pieces
from agentbridge.wire.pieces import Piece
from tests.support.stranger import new_id, peer

FEATURES = features.as_capability([files.QUEUE, files.ZSTD, files.EAGER])
CONTENT = b"file content"
ENCODED = {"data": base64.b64encode(CONTENT).decode(), "sha256": hashlib.sha256(CONTENT).hexdigest()}


def request(record_type, **fields):
    return {"type": record_type, "rid": new_id(), **fields}, b""


def file_request(id, op, attachment=b"", **fields):
    payload = {"kind": "request", "id": id, "rid": new_id(), "op": op, **fields}
    return {"type": "file-stream", "payload": payload}, attachment


def mail(node):
    message = node.message(replyTo="earlier")
    job = peer("job", activity="busy", jobAgent="codex", jobParent="codex-app", projectAddress="project:app")
    return [
        ({"type": "peers", "peers": [*node.peers, job]}, b""),
        request("send", message=message, wake=True, waitedMs=5),
        request("send", message=message),
        request("receipt", id=message["id"], sender=node.sender["id"], recipient="console"),
        request("result", delivered=True),
    ]


def bundle(node):
    entries = [{"kind": "directory", "path": "top"}, {"kind": "file", "path": "top/a.txt", **ENCODED}]
    return [request("files", transfer={"id": new_id(), **_parties(node), "entries": entries})]


def stream(node):
    id = new_id()
    entries = [{"path": "top", "kind": "directory", "size": 0}, {"path": "top/a", "kind": "file", "size": len(CONTENT)}]
    return [
        file_request(id, "offer", **_parties(node), entries=entries),
        file_request(id, "chunk", index=1, offset=0, **ENCODED),
        file_request(id, "finish-file", index=1, sha256=ENCODED["sha256"]),
        file_request(id, "finish"),
    ]


def bulk(node):
    id, seal, empty = new_id(), blake3(CONTENT).digest(), blake3().digest()
    packed = b"".join(pieces.pack([Piece(1, 0, CONTENT, seal, seal), Piece(2, 0, b"", empty, empty)]))
    last_page = {"start": 1, "last": True, "paths": ["top/a", "top/b"], "sizes": [len(CONTENT), 0]}
    return [
        file_request(id, "agentbridge-offer", **_parties(node), start=0, last=False, paths=["top"], sizes=[-1]),
        file_request(id, "agentbridge-offer", **_parties(node), **last_page),
        file_request(id, "agentbridge-data", packed, pieces=2),
        file_request(id, "finish"),
    ]


def compressed(node):
    id, content = new_id(), CONTENT * 50
    seal = blake3(content).digest()
    packed = b"".join(pieces.pack_compressed([Piece(0, 0, content, seal, seal)], 3))
    cover = {"message": "note", "skipped": ["link"], "project": {"name": "app", "summary": "one", "changed": ["a"]}}
    page = {**_parties(node), "start": 0, "last": True, "paths": ["a"], "sizes": [len(content)], "times": [1]}
    return [
        file_request(
            id, "agentbridge-zstd-offer", compression.compress(json.dumps(page | {"cover": cover}).encode(), 3)
        ),
        file_request(id, "agentbridge-slice", packed[:60], after=0),
        file_request(id, "agentbridge-data", packed[60:], pieces=1, compressed=True, after=60),
        file_request(id, "finish"),
    ]


def endings(node):
    offer, chunk, *_ = stream(node)
    id = offer[0]["payload"]["id"]
    return [offer, chunk, file_request(id, "abort", error="gave up"), file_request(id, "cancel")]


def fetch(node):
    return [file_request(new_id(), "fetch", **{"from": node.sender}, source="source", paths=["a.txt"])]


def _parties(node):
    return {"from": node.sender, "to": "console"}
