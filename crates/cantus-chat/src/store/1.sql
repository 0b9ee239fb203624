CREATE TABLE cantus_chats (
    owner text NOT NULL,
    chat text NOT NULL,
    title text NOT NULL,
    -- Microseconds since 1970.
    updated bigint NOT NULL,
    PRIMARY KEY (owner, chat)
);
-- Batch 0 of a run is its head, and each later one a JSON list of events.
CREATE TABLE cantus_chat_records (
    owner text NOT NULL,
    chat text NOT NULL,
    run bigint NOT NULL,
    batch bigint NOT NULL,
    message_id text NOT NULL,
    data text NOT NULL,
    PRIMARY KEY (owner, chat, run, batch)
);
CREATE INDEX cantus_chat_messages ON cantus_chat_records (owner, chat, message_id, run) WHERE batch = 0;
