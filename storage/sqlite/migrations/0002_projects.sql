-- The repositories that `/project add` cloned. Those of RALPH_PROJECTS are not stored.
CREATE TABLE projects (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    path TEXT NOT NULL,
    url TEXT NOT NULL
);
