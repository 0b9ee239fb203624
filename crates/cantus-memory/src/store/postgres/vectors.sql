-- Added to format 1 by the first memory that has an embedder, since only this needs pgvector.

-- What made the vectors: one row, once there are any.
CREATE TABLE cantus_model (
    single    boolean PRIMARY KEY DEFAULT true CHECK (single),
    name      text    NOT NULL,
    dimension integer NOT NULL
);

-- A search reads its scope's rows by the primary key, and is exact. An approximate index over all
-- scopes would find mostly other scopes' rows, and leave a small scope short of its top k.
CREATE TABLE cantus_vectors (
    scope     bigint  NOT NULL,
    key       bigint  NOT NULL,
    chunk     integer NOT NULL,
    embedding vector  NOT NULL,
    PRIMARY KEY (scope, key, chunk),
    -- Memories without an embedder delete entries too, and do not know of this table.
    FOREIGN KEY (scope, key) REFERENCES cantus_entries ON DELETE CASCADE
);
ALTER TABLE cantus_vectors ALTER embedding SET STORAGE MAIN;
