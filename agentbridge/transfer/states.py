"""The life of a transfer, as one table for each end.

Nothing but an event moves a transfer, and only its own machine (`Outgoing` or `Incoming`) takes events. An event that
a state does not list has come too late, and changes nothing. A slot is held in some states and in no others, so
none can be left behind.

The two ends may finish at the same moment in different ways. Each tells the other until it has been heard, and the
outcomes are ranked so that they come to agree: completed, then failed, then cancelled.
"""

from enum import Enum, auto


class State(Enum):
    WAITING = auto()  # for a link, a peer, a slot, or the sender's next offer
    LISTING = auto()
    OFFERING = auto()
    SENDING = auto()

    CHECKING = auto()  # a first offer, of which nobody here knows yet
    OPENING = auto()  # finding out what is already on disk
    RECEIVING = auto()
    IDLE = auto()  # open, but the sender has gone quiet

    COMPLETING = auto()  # all has arrived, and that is not yet saved
    COMPLETED = auto()
    CANCELLED = auto()
    FAILED = auto()
    REFUSED = auto()  # and forgotten


class Event(Enum):
    TURN = auto()
    LISTED = auto()
    OFFERED = auto()
    ACCEPTED = auto()
    SILENCE = auto()
    DATA = auto()
    SETBACK = auto()  # one that passes, such as a lost link
    ARRIVED = auto()
    SAVED = auto()
    CANCEL = auto()
    FAULT = auto()
    FAULT_THERE = auto()
    REFUSAL = auto()


Table = dict[State, dict[Event, State]]

S, E = State, Event
_ENDINGS = {E.CANCEL: S.CANCELLED, E.FAULT: S.FAILED, E.FAULT_THERE: S.FAILED}
_SETBACKS = {E.SETBACK: S.WAITING, **_ENDINGS}

# fmt: off
OUTGOING: Table = {
    S.WAITING:    {E.TURN: S.LISTING, E.ARRIVED: S.COMPLETING, **_ENDINGS},
    S.LISTING:    {E.LISTED: S.OFFERING, E.ARRIVED: S.COMPLETING, **_SETBACKS},
    S.OFFERING:   {E.ACCEPTED: S.SENDING, E.ARRIVED: S.COMPLETING, **_SETBACKS},
    S.SENDING:    {E.ARRIVED: S.COMPLETING, **_SETBACKS},
    S.COMPLETING: {E.SAVED: S.COMPLETED},
    S.CANCELLED:  {E.ARRIVED: S.COMPLETING, E.FAULT_THERE: S.FAILED},
    S.FAILED:     {E.ARRIVED: S.COMPLETING},
}

INCOMING: Table = {
    S.CHECKING:   {E.OFFERED: S.OPENING, E.ARRIVED: S.COMPLETING, E.REFUSAL: S.REFUSED, **_ENDINGS},
    S.WAITING:    {E.OFFERED: S.OPENING, **_ENDINGS},
    S.OPENING:    {E.ACCEPTED: S.RECEIVING, **_SETBACKS},
    S.RECEIVING:  {E.OFFERED: S.OPENING, E.SILENCE: S.IDLE, E.ARRIVED: S.COMPLETING, **_SETBACKS},
    S.IDLE:       {E.OFFERED: S.OPENING, E.DATA: S.RECEIVING, **_SETBACKS},
    S.COMPLETING: {E.SAVED: S.COMPLETED},
    S.CANCELLED:  {E.FAULT_THERE: S.FAILED},
}
# fmt: on

HOLDING_A_SLOT = frozenset({S.LISTING, S.OFFERING, S.SENDING, S.CHECKING, S.OPENING, S.RECEIVING})
MOVING = frozenset({S.SENDING, S.RECEIVING, S.COMPLETING})
DECIDED = frozenset({S.COMPLETING, S.COMPLETED, S.CANCELLED, S.FAILED})
