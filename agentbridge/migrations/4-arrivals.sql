-- When this PC stored it, by our clock. Only unread mail is asked.
ALTER TABLE messages ADD COLUMN arrived_at NUMERIC NOT NULL DEFAULT 0;
UPDATE messages INDEXED BY unread SET arrived_at = sent_at WHERE waiting AND destination = '';

-- `clean` inserts finished mail anew, to pack its pages.
DROP TRIGGER waits;
-- A statement for each row, since one for both makes SQLite build a temporary table for every message.
CREATE TRIGGER waits AFTER INSERT ON messages WHEN new.waiting BEGIN
    INSERT INTO backlog VALUES (new.origin, new.destination, new.recipient, 1, new.size)
    ON CONFLICT (origin, destination, recipient) DO UPDATE SET count = count + 1, size = size + new.size;
    INSERT INTO backlog VALUES (new.origin, new.destination, '', 1, new.size)
    ON CONFLICT (origin, destination, recipient) DO UPDATE SET count = count + 1, size = size + new.size;
END;
DROP TRIGGER waits_no_more;
CREATE TRIGGER waits_no_more AFTER UPDATE OF waiting ON messages WHEN old.waiting AND NOT new.waiting BEGIN
    UPDATE backlog SET count = count - 1, size = size - old.size
    WHERE origin = old.origin AND destination = old.destination AND recipient = old.recipient;
    UPDATE backlog SET count = count - 1, size = size - old.size
    WHERE origin = old.origin AND destination = old.destination AND recipient = '';
END;
CREATE TRIGGER readdressed AFTER UPDATE OF recipient ON messages
WHEN old.waiting AND new.waiting AND old.recipient != new.recipient BEGIN
    UPDATE backlog SET count = count - 1, size = size - old.size
    WHERE origin = old.origin AND destination = old.destination AND recipient = old.recipient;
    INSERT INTO backlog VALUES (new.origin, new.destination, new.recipient, 1, new.size)
    ON CONFLICT (origin, destination, recipient) DO UPDATE SET count = count + 1, size = size + new.size;
END;

-- The names that sessions have had, here (pc = '') and on paired PCs, each with its latest holder. Oldest first.
CREATE TABLE known (
    pc TEXT NOT NULL,
    name TEXT NOT NULL,
    id TEXT NOT NULL,
    agent TEXT NOT NULL,
    folder TEXT NOT NULL,
    UNIQUE (pc, name)
);
INSERT INTO known SELECT '', name, '', agent, folder FROM names;
INSERT OR IGNORE INTO known SELECT DISTINCT origin, sender_name, '', sender_agent, '' FROM messages
WHERE origin != 'broker';
INSERT OR IGNORE INTO known SELECT DISTINCT destination, recipient, '', 'other', '' FROM messages
WHERE state IN ('read', 'delivered');

-- Mail for a name that nobody had had, and when to tell its sender if that is still so.
CREATE TABLE unclaimed (seq INTEGER PRIMARY KEY, due NUMERIC NOT NULL);
