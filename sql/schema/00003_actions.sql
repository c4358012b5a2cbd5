-- +goose Up

-- What operators have done: a row for each thing that a command changed, written
-- in the transaction that changed it.
CREATE TABLE amends.actions (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    create_time timestamptz NOT NULL DEFAULT statement_timestamp(),
    -- The operator's name is the client's word. The role is the server's.
    operator    text NOT NULL,
    role        text NOT NULL DEFAULT session_user,
    verb        text COLLATE "C" NOT NULL,
    -- What sort of thing the subject names, such as 'message' or 'consumer'.
    kind        text COLLATE "C" NOT NULL,
    subject     text COLLATE "C" NOT NULL,
    consumer    text COLLATE "C",
    detail      text,
    reason      text
);
CREATE INDEX actions_subject ON amends.actions (kind, subject, id);
CREATE INDEX actions_created ON amends.actions (create_time);

-- An audit must tell a message that one side has lost from one that it never had
-- to keep. The history is whole for messages sent after its horizon, and a
-- consumer's inbox knows by their ids only those sent in its present format.
ALTER TABLE amends.identity ADD COLUMN history_horizon timestamptz;
ALTER TABLE amends.consumers ADD COLUMN format_time timestamptz;
