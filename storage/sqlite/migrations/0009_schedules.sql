-- `record` is the truth. The columns beside it are copies, there to be searched.
CREATE TABLE schedules (
    lane TEXT PRIMARY KEY,
    chat TEXT NOT NULL,
    number INTEGER NOT NULL,
    due_at REAL,
    record TEXT NOT NULL,
    UNIQUE (chat, number)
);
CREATE INDEX schedules_due ON schedules (due_at) WHERE due_at IS NOT NULL;
