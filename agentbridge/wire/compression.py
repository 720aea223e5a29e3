"""zstd, a frame at a time."""

from compression import zstd

from agentbridge.wire.framing import Bytes

# Neither what a frame expands to nor the memory that it asks for may be larger.
_LOG_OF_MOST_BYTES = 21
MOST_BYTES = 2**_LOG_OF_MOST_BYTES


def compress(data: Bytes, level: int) -> bytes:
    return zstd.compress(data, level)


def expand(frame: Bytes, most_bytes: int = MOST_BYTES) -> bytes | None:
    """None unless `frame` is one whole frame of at most `most_bytes`."""
    expander = zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: _LOG_OF_MOST_BYTES})
    try:
        data = expander.decompress(frame, most_bytes + 1)
    except zstd.ZstdError:
        return None
    return data if expander.eof and not expander.unused_data and len(data) <= most_bytes else None
