-- `snapshot` is the truth. The columns beside it are copies, there to be searched.
CREATE TABLE loops (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    chat TEXT NOT NULL,
    state TEXT NOT NULL,
    busy INTEGER NOT NULL,
    version INTEGER NOT NULL,
    snapshot TEXT NOT NULL
);
CREATE INDEX loops_by_chat ON loops (chat, seq);
CREATE INDEX loops_open ON loops (chat, seq) WHERE state IN ('queued', 'running', 'paused', 'waiting');
CREATE INDEX loops_busy ON loops (seq) WHERE busy OR state = 'queued';

CREATE TABLE journal (
    id INTEGER PRIMARY KEY,
    loop TEXT NOT NULL,
    at REAL NOT NULL,
    kind TEXT NOT NULL,
    event TEXT NOT NULL
);
CREATE INDEX journal_by_loop ON journal (loop, id);

-- A handled row loses its payload and stays, so that the same update is not taken twice.
CREATE TABLE inbox (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    key TEXT NOT NULL,
    payload TEXT NOT NULL,
    received_at REAL NOT NULL,
    state TEXT NOT NULL DEFAULT 'new',
    UNIQUE (source, key)
);
CREATE INDEX inbox_new ON inbox (source, id) WHERE state = 'new';

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY,
    chat TEXT NOT NULL,
    loop TEXT NOT NULL,
    role TEXT NOT NULL,
    message TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'new'
);
CREATE INDEX outbox_new ON outbox (chat, id) WHERE state = 'new';
CREATE INDEX outbox_by_loop ON outbox (loop, role);

-- A long message goes out in parts; each is recorded as it is sent.
CREATE TABLE sent_parts (
    outbox INTEGER NOT NULL REFERENCES outbox ON DELETE CASCADE,
    part INTEGER NOT NULL,
    chat TEXT NOT NULL,
    message_id INTEGER NOT NULL,
    PRIMARY KEY (outbox, part)
);
CREATE INDEX sent_parts_by_message ON sent_parts (chat, message_id);

CREATE TABLE chats (
    chat TEXT PRIMARY KEY,
    record TEXT NOT NULL
);
