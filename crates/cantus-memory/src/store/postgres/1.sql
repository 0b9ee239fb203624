-- Format 1. Users' strings are UTF-8 in bytea, since text cannot hold a NUL.
CREATE TABLE cantus_format (version integer NOT NULL);
INSERT INTO cantus_format VALUES (1);

-- Every write locks its scope's row first. So a scope's keys commit in order, and its entries
-- and postings need no foreign keys.
CREATE TABLE cantus_scopes (
    scope       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name        bytea  NOT NULL UNIQUE,
    last_key    bigint NOT NULL,
    encoded_key bigint NOT NULL DEFAULT 0, -- the entries up to this one have their vectors
    entries     bigint NOT NULL DEFAULT 0,
    length      bigint NOT NULL DEFAULT 0  -- the sum of the entries'
);

CREATE TABLE cantus_entries (
    scope       bigint  NOT NULL,
    key         bigint  NOT NULL,
    unix_micros bigint  NOT NULL,
    length      integer NOT NULL, -- in terms
    id          bytea   NOT NULL,
    text        bytea   NOT NULL,
    metadata    bytea   NOT NULL, -- a JSON object
    facets      bytea[] NOT NULL, -- each [key, value] of the metadata as JSON, for filters
    terms       bytea[] NOT NULL, -- where its postings are
    PRIMARY KEY (scope, key),
    UNIQUE (scope, id)
);

CREATE TABLE cantus_postings (
    scope  bigint  NOT NULL,
    key    bigint  NOT NULL,
    count  integer NOT NULL,
    length integer NOT NULL, -- the entry's
    term   bytea   NOT NULL,
    PRIMARY KEY (scope, term, key) INCLUDE (count, length)
);
