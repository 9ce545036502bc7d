CREATE TABLE homes (
    folder TEXT PRIMARY KEY,
    home TEXT NOT NULL
);
