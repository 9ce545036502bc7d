CREATE TABLE ledger (
    user TEXT NOT NULL,
    at REAL NOT NULL,
    usd REAL NOT NULL
);
CREATE INDEX ledger_by_user ON ledger (user, at, usd);
