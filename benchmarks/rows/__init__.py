"""The rows, by the names that `--only` takes. Each gets brokers and servers of its own."""

from benchmarks.rows import files, link, lookups, messages, projects, resting, scale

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
        files.dirty_disk,
        link.slow_link,
        link.gigabit,
        projects.edits_slow_link,
        projects.edits,
        projects.edits_big_tree,
        projects.first_send,
        projects.apply,
        files.file_stream,
        messages.message,
        messages.message_rate,
        messages.mcp,
        messages.busy,
        messages.busy_slow_link,
        messages.thin_link,
        lookups.history,
        lookups.list_files,
        resting.inbox,
        resting.old_transfers,
        resting.idle,
    )
}
