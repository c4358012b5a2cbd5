-- +goose Up

-- An old primary is fenced with default_transaction_read_only. lib/pq overrides that
-- with BEGIN READ WRITE, so a caller's transaction could still commit there, and the
-- new primary would never have its messages. These triggers fail that transaction.

-- +goose StatementBegin
CREATE FUNCTION amends.refuse_when_fenced() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'cannot write to amends.%: the server is read-only (default_transaction_read_only is on)', TG_TABLE_NAME
        USING ERRCODE = 'read_only_sql_transaction';
END
$$;
-- +goose StatementEnd

CREATE TRIGGER refuse_when_fenced BEFORE INSERT OR UPDATE OF revoked ON amends.outbox
    FOR EACH STATEMENT WHEN (current_setting('default_transaction_read_only') = 'on')
    EXECUTE FUNCTION amends.refuse_when_fenced();
CREATE TRIGGER refuse_when_fenced BEFORE INSERT ON amends.sagas
    FOR EACH STATEMENT WHEN (current_setting('default_transaction_read_only') = 'on')
    EXECUTE FUNCTION amends.refuse_when_fenced();
CREATE TRIGGER refuse_when_fenced BEFORE INSERT ON amends.saga_mail
    FOR EACH STATEMENT WHEN (current_setting('default_transaction_read_only') = 'on')
    EXECUTE FUNCTION amends.refuse_when_fenced();

INSERT INTO amends.compatibility (tables, version, oldest) VALUES ('engine', 10, 4);
