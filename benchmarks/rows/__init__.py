"""The rows, by the names that `--only` takes. Each gets brokers and servers of its own."""

from benchmarks.rows import files, link, messages, resting, scale

ROWS = {
    row.__name__.replace("_", "-"): row
    for row in (
        files.big_file,
        files.small_files,
        files.mixed_tree,
        scale.many_files,
        files.one_file,
        scale.huge_file,
        scale.four_at_once,
        link.slow_link,
        files.file_stream,
        messages.message,
        messages.message_rate,
        messages.mcp,
        messages.busy,
        messages.busy_slow_link,
        resting.inbox,
        resting.idle,
    )
}
