CREATE TABLE cantus_chat_leases (
    owner text NOT NULL,
    chat text NOT NULL,
    token bigint NOT NULL UNIQUE,
    expires timestamptz NOT NULL,
    is_stopping boolean NOT NULL DEFAULT false,
    PRIMARY KEY (owner, chat)
);
CREATE TABLE cantus_chat_format (version bigint NOT NULL);
INSERT INTO cantus_chat_format VALUES (1);
