-- All of this but `tenancies` is derived from `messages`, in batches, after the mail is stored: see mail/sql/index.py.
CREATE TABLE index_state (
    -- Every message up to this seq has been looked at.
    reached INTEGER NOT NULL,
    -- Words have been taken out since the last purge began.
    stale INTEGER NOT NULL
);
INSERT INTO index_state VALUES (0, 0);

-- The rowid is a message's seq.
CREATE VIRTUAL TABLE search USING fts5 (
    words, tags, content = '', columnsize = 0, tokenize = 'unicode61 remove_diacritics 2'
);

CREATE TABLE conversations (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    -- The lowest of its messages': 0 for what somebody wrote, 1 for a bare notice of a transfer, 2 for quiet mail.
    shelf INTEGER NOT NULL,
    newest INTEGER NOT NULL,
    messages INTEGER NOT NULL
);
CREATE INDEX latest ON conversations (shelf, newest);
CREATE TABLE participants (
    conversation INTEGER NOT NULL,
    address TEXT NOT NULL,
    PRIMARY KEY (conversation, address)
) WITHOUT ROWID;

-- From the seq `since` on, a name's mail is that folder's. A chosen name can pass from one folder to another.
CREATE TABLE tenancies (
    name TEXT NOT NULL,
    since INTEGER NOT NULL,
    folder TEXT NOT NULL,
    PRIMARY KEY (name, since)
) WITHOUT ROWID;
INSERT INTO tenancies SELECT name, 0, folder FROM names;
-- Mail that is unread when that happens goes with the name, to this folder.
ALTER TABLE messages ADD COLUMN passed_to TEXT;
