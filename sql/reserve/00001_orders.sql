-- +goose Up

CREATE TABLE public.product_stock (
    product text PRIMARY KEY,
    amount  bigint NOT NULL CHECK (amount >= 0)
);

-- The outbox's rows for sell. With these defaults, a row that is put in by
-- hand needs only its payload.
SELECT amends.partition('outbox', 'sell', 'public', 'product_message');
ALTER TABLE public.product_message
    ALTER consumer SET DEFAULT 'sell',
    ALTER type SET DEFAULT 'ProductMessage';

-- These two give NULL where ->> or a cast would fail, since one unreadable
-- payload must not hide every other row of the view.
-- +goose StatementBegin
CREATE FUNCTION public.payload_text(payload json, field text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN payload ->> field;
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    RETURN NULL;
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION public.payload_bigint(payload json, field text) RETURNS bigint LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (payload ->> field)::bigint;
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    RETURN NULL;
END
$$;
-- +goose StatementEnd

CREATE VIEW public.product_message_detail AS
SELECT id,
       public.payload_text(payload, 'Product')    AS product,
       public.payload_bigint(payload, 'Amount')   AS amount,
       public.payload_bigint(payload, 'Customer') AS customer,
       state,
       update_time,
       message_id
FROM public.product_message;

-- The first answer to each Idempotency-Key. It is NULL only inside the
-- transaction that claims the key.
CREATE TABLE public.order_key (
    key         text COLLATE "C" PRIMARY KEY,
    fingerprint text NOT NULL,
    answer      text,
    message_id  uuid,
    create_time timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX order_key_created ON public.order_key (create_time);
