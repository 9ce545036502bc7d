-- `sealed` is the value, encrypted under a key that is kept outside the database.
CREATE TABLE secrets (
    chat TEXT NOT NULL,
    name TEXT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (chat, name)
);
