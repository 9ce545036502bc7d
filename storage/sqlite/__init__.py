"""The SQLite database, with one class for each table or group of tables."""
