-- Those who were let in by a link. At most one is the owner.
CREATE TABLE members (
    user TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    role TEXT NOT NULL CHECK (role IN ('owner', 'guest'))
);
CREATE UNIQUE INDEX one_owner ON members (role) WHERE role = 'owner';

-- Links that nobody has opened yet. `digest` is the SHA-256 of the link's code.
CREATE TABLE invitations (
    digest TEXT PRIMARY KEY,
    role TEXT NOT NULL CHECK (role IN ('owner', 'guest')),
    expires_at REAL NOT NULL
);
