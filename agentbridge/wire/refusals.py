"""The texts of refusals. A Node broker tells by the exact text whether to retry, so these are protocol."""

LINK_CLOSED = "network link closed"
WRITE_LIMIT = "network write limit reached"
NOT_CONNECTED = "paired instance is not connected"
TIMED_OUT = "file transfer request timed out"
UNKNOWN_SENDER = "sender not advertised by paired instance"
RECIPIENT_OFFLINE = "file recipient is not online"
SENDER_OFFLINE = "file sender is not online"
SOURCE_OFFLINE = "file source peer is not online"
IN_PROGRESS = "transfer operation already in progress"
TOO_MANY = "too many active file transfers"

# These pause a transfer, and any other text fails it.
PASSING = frozenset(
    {
        *(LINK_CLOSED, WRITE_LIMIT, NOT_CONNECTED, TIMED_OUT, UNKNOWN_SENDER),
        *(RECIPIENT_OFFLINE, SENDER_OFFLINE, SOURCE_OFFLINE, IN_PROGRESS, TOO_MANY),
    }
)

CANNOT_STORE = "the other PC cannot store anything just now; run `agent-bridge doctor` there"
ID_USED = "message id already used"
NOT_THE_SENDER = "receipt is only available to the sender"

UNSAFE_PATH = "unsafe or duplicate transfer path"
MISSING_PARENT = "missing directory or file used as parent"
DIRECTORY_SIZE = "invalid directory size"
TOO_LARGE = "transfer exceeds size limit"
MANIFEST_TOO_LARGE = "transfer manifest exceeds network frame limit"
MANIFEST_CHANGED = "transfer manifest changed"
ALREADY_RECEIVED = "transfer already received"
DESTINATION_EXISTS = "transfer destination already exists"
NOT_YOURS = "transfer belongs to another paired instance"
CANCELLED = "transfer cancelled"
FAILED = "transfer failed"
NO_SPACE = "insufficient free disk space for transfer"
UNKNOWN_TRANSFER = "unknown receiving transfer"
BAD_INDEX = "invalid file index"
BAD_OFFSET = "chunk offset mismatch"
BAD_CHUNK = "chunk checksum or encoding mismatch"
FILE_INCOMPLETE = "file is incomplete"
BAD_FILE = "file checksum mismatch"
FILES_INCOMPLETE = "transfer has incomplete files"
OFFER_NOT_ASKED_FOR = "pull offer does not match request"
FETCH_FORBIDDEN = "fetch is disabled or path is outside allowed fetch roots"
FETCH_CHANGED = "fetch request changed"
NO_SUCH_PEER = "no peer of that name has been on this PC"
EXPIRED = "transfer expired"
