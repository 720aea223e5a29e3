-- What the broker itself wrote has a kind, and the id of the transfer that it is about.
ALTER TABLE messages ADD COLUMN notice TEXT;
ALTER TABLE messages ADD COLUMN transfer TEXT;

UPDATE messages SET notice = 'transfer-progress', transfer = substr(conversation, length('files-progress-') + 1)
WHERE origin = 'broker' AND conversation GLOB 'files-progress-*';

-- A notice of received files has the origin of their sender, and an id of UUID version 5, which no message has.
UPDATE messages SET notice = 'transfer', transfer = conversation
WHERE notice IS NULL AND origin != '' AND substr(id, 15, 1) = '5' AND body GLOB 'files: *' AND instr(body, conversation);

UPDATE messages SET notice = CASE WHEN reply_to IS NULL THEN 'left-mail' ELSE 'undelivered' END
WHERE notice IS NULL AND origin = 'broker' AND body IS NOT NULL;
