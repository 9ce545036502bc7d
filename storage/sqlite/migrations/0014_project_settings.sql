-- How each repository is got ready and checked. It goes by path, since a repository need not be listed or named.
CREATE TABLE project_settings (
    path TEXT PRIMARY KEY,
    settings TEXT NOT NULL
);
