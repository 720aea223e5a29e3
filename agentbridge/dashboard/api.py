"""The endpoints for status, pairings and transfers."""

import functools
from typing import Annotated

import attrs
from twisted.web.server import Request

from agentbridge.broker import Broker
from agentbridge.config import NetworkSettings
from agentbridge.dashboard.bodies import check, check_id, read
from agentbridge.dashboard.replies import Rejection, endpoint, router
from agentbridge.wire.schema import Document, Text, Uuid, unstructure

Address = Annotated[str, Text(1, 1024)]


@attrs.frozen
class LinkRequest:
    address: Address
    # Roomy, since a pasted code comes with line breaks and quotes.
    code: Annotated[str, Text(1, 4096)] = attrs.field(repr=False)


@attrs.frozen
class Pc:
    id: Uuid


@attrs.frozen
class RelinkRequest:
    id: Uuid
    address: Address


@attrs.frozen
class Revocation:
    id: Annotated[str, Text(1, 64)] | None = None


@attrs.frozen
class Waking:
    wake: bool | None = None


@attrs.frozen
class Firewall:
    apply: bool = False
    confirm: bool = False
    interface: Annotated[str, Text(1, 256)] | None = None


class Api:
    app = router()
    # As with a Node broker, a malformed address or code is the broker's refusal rather than a wrong field.
    _network = functools.partial(endpoint, app, invalid=409)
    _transfers = functools.partial(endpoint, app, missing=404, refused=503, broken=503)

    def __init__(self, broker: Broker, home_option: str) -> None:
        self._broker = broker
        self._home_option = home_option

    @endpoint(app, "GET", "/api/status")
    async def status(self, request: Request) -> Document:
        return {**await self._broker.status(), "homeOption": self._home_option}

    @endpoint(app, "GET", "/api/peers")
    async def peers(self, request: Request) -> Document:
        return await self._broker.sessions.peers()

    @_network("GET", "/api/network")
    async def network(self, request: Request) -> Document:
        return await self._broker.pairings.network()

    @_network("POST", "/api/network/configure")
    async def configure(self, request: Request) -> Document:
        changes = read(request, Document)
        if changes.pop("confirm", None) is not True:
            raise Rejection(400, "Changing the settings needs confirm: true.")
        wake = check(changes, Waking).wake
        changes.pop("wake", None)
        return await self._broker.pairings.configure(_network_settings(changes), wake)

    @_network("POST", "/api/network/review")
    async def review_settings(self, request: Request) -> Document:
        return await self._broker.pairings.review_settings(_network_settings(read(request, Document)))

    @_network("POST", "/api/network/pair")
    async def pair(self, request: Request) -> Document:
        read(request, Document)
        return await self._broker.pairings.pair()

    @_network("POST", "/api/network/revoke")
    async def revoke(self, request: Request) -> Document:
        return await self._broker.pairings.revoke(read(request, Revocation).id)

    @_network("POST", "/api/network/link")
    async def link(self, request: Request) -> Document:
        asked = read(request, LinkRequest)
        return await self._broker.pairings.link(asked.address, asked.code)

    @_network("POST", "/api/network/relink")
    async def relink(self, request: Request) -> Document:
        asked = read(request, RelinkRequest)
        return await self._broker.pairings.relink(asked.id, asked.address)

    @_network("POST", "/api/network/unlink")
    async def unlink(self, request: Request) -> Document:
        return await self._broker.pairings.unlink(read(request, Pc).id)

    @_network("POST", "/api/network/verify")
    async def verify(self, request: Request) -> Document:
        return await self._broker.pairings.verify(read(request, Pc).id)

    @_network("POST", "/api/network/firewall")
    async def review_firewall(self, request: Request) -> Document:
        asked = read(request, Firewall)
        if asked.apply and not asked.confirm:
            raise Rejection(400, "Changing the firewall needs confirm: true.")
        return await self._broker.pairings.firewall(asked.interface, asked.apply)

    @_transfers("GET", "/api/transfers")
    async def transfers(self, request: Request) -> Document:
        return await self._broker.files.transfers()

    @_transfers("POST", "/api/transfers/<id>/cancel")
    async def cancel_transfer(self, request: Request, id: str) -> Document:
        return await self._broker.files.cancel_transfer(check_id(id))


def _network_settings(changes: Document) -> Document:
    known = unstructure(check(changes, NetworkSettings))
    if changes.keys() - known.keys():
        raise Rejection(400, f"The request has a setting that does not exist. Choose from {', '.join(known)}.")
    return changes
