CREATE TABLE notes (
    id INTEGER PRIMARY KEY,
    loop TEXT NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX notes_by_loop ON notes (loop, kind, id);

-- A row shares its note's id. `scope` says who may recall it, so that the index alone answers a search.
CREATE VIRTUAL TABLE note_words USING fts5 (
    scope, subject, words, tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* M*'"
);
CREATE TRIGGER note_deleted AFTER DELETE ON notes BEGIN
    DELETE FROM note_words WHERE rowid = old.id;
END;

-- What each loop was handed by which other, so that forgetting can take it back.
CREATE TABLE recalls (
    reader TEXT NOT NULL,
    source TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX recalls_by_source ON recalls (source);
