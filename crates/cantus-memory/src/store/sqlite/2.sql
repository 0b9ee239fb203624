-- Format 2. Segments of keyword indexes, which can always be built again from the entries.
PRAGMA user_version = 2;

CREATE TABLE segments (
    scope     TEXT NOT NULL,
    first_key INTEGER NOT NULL,
    last_key  INTEGER NOT NULL,
    checksum  INTEGER NOT NULL, -- of the two blobs
    keys      BLOB NOT NULL,    -- of its entries, as little-endian i64
    bytes     BLOB NOT NULL
) STRICT;

CREATE UNIQUE INDEX segments_in_order ON segments (scope, last_key, first_key);

-- A segment holds its entries' words, so it goes with the first of them that does.
CREATE TRIGGER scrub_segment AFTER DELETE ON entries BEGIN
    DELETE FROM segments WHERE scope = old.scope AND last_key >= old.key AND first_key <= old.key;
END;
