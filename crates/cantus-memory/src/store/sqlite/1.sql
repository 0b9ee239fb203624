-- Format 1. Keyword indexes are not stored: they are built from these rows.
PRAGMA auto_vacuum = INCREMENTAL; -- lets `forget` shrink the file; older files lack it
PRAGMA application_id = 0x63616e74; -- "cant"

CREATE TABLE entries (
    key         INTEGER PRIMARY KEY,
    scope       TEXT NOT NULL,
    id          TEXT NOT NULL,
    text        TEXT NOT NULL,
    unix_micros INTEGER NOT NULL,
    metadata    TEXT NOT NULL, -- a JSON object
    UNIQUE (scope, id)
) STRICT;

CREATE INDEX entries_in_order ON entries (scope, key);

-- An entry with no row here is not encoded yet.
CREATE TABLE vectors (
    key    INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
    chunks BLOB NOT NULL -- a unit vector for each chunk, as little-endian f32
) STRICT;

-- What made the vectors: one row, once there are any.
CREATE TABLE model (
    name      TEXT PRIMARY KEY,
    dimension INTEGER NOT NULL CHECK (dimension > 0)
) STRICT;
