CREATE TABLE messages (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL,
    origin TEXT NOT NULL,
    destination TEXT NOT NULL,
    -- The name of whichever of those two is another PC.
    host TEXT,
    sender_id TEXT NOT NULL,
    sender_name TEXT NOT NULL,
    sender_agent TEXT NOT NULL,
    address TEXT NOT NULL,
    recipient TEXT NOT NULL,
    conversation TEXT NOT NULL,
    reply_to TEXT,
    hop INTEGER NOT NULL,
    -- By the sender's clock, and the same moment by ours.
    created_at NUMERIC NOT NULL,
    sent_at NUMERIC NOT NULL,
    wake INTEGER NOT NULL,
    quiet INTEGER NOT NULL,
    state TEXT NOT NULL,
    error TEXT,
    -- Unread here, or still in the outbox.
    waiting INTEGER NOT NULL DEFAULT 1,
    -- It may have left, so it can no longer be withdrawn.
    attempted INTEGER NOT NULL DEFAULT 0,
    read_at INTEGER,
    size INTEGER NOT NULL,
    -- Last, so that reading the other columns skips it. `clean` empties it and keeps the row, to know the id again.
    body TEXT,
    UNIQUE (id, destination, recipient)
);
CREATE INDEX unread ON messages (recipient, seq, quiet) WHERE waiting AND destination = '';
CREATE INDEX outbox ON messages (destination, seq) WHERE waiting AND destination != '';
CREATE INDEX sent ON messages (seq, sender_name) WHERE origin = '';

-- Running totals of waiting mail, so that checking a bound counts nothing.
CREATE TABLE backlog (
    origin TEXT NOT NULL,
    destination TEXT NOT NULL,
    recipient TEXT NOT NULL,
    count INTEGER NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (origin, destination, recipient)
) WITHOUT ROWID;
CREATE TRIGGER waits AFTER INSERT ON messages BEGIN
    INSERT INTO backlog VALUES
        (new.origin, new.destination, new.recipient, 1, new.size), (new.origin, new.destination, '', 1, new.size)
    ON CONFLICT (origin, destination, recipient) DO UPDATE SET count = count + 1, size = size + new.size;
END;
CREATE TRIGGER waits_no_more AFTER UPDATE OF waiting ON messages WHEN old.waiting AND NOT new.waiting BEGIN
    UPDATE backlog SET count = count - 1, size = size - old.size
    WHERE origin = old.origin AND destination = old.destination AND recipient IN (old.recipient, '');
END;

-- Which folder each default name belongs to.
CREATE TABLE names (name TEXT PRIMARY KEY, agent TEXT NOT NULL, folder TEXT NOT NULL);
