-- `record` is the truth. The columns beside it are copies, there to be searched.
CREATE TABLE vault_tasks (
    id TEXT PRIMARY KEY,
    chat TEXT NOT NULL,
    stage TEXT NOT NULL,
    live INTEGER NOT NULL,
    changed_at REAL NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX vault_tasks_by_stage ON vault_tasks (chat, stage);
CREATE INDEX vault_tasks_by_time ON vault_tasks (chat, live, changed_at);
