CREATE TABLE flood_waits (
    chat INTEGER PRIMARY KEY,
    until REAL NOT NULL
);
