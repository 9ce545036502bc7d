-- Groups that became supergroups. Every other table goes on using the old id.
CREATE TABLE moves (
    old INTEGER PRIMARY KEY,
    new INTEGER NOT NULL UNIQUE
);
