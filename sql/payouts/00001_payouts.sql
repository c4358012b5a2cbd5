-- +goose Up

-- A merchant's account at a bank, from which its payments are made.
CREATE TABLE public.payout_account (
    bank          text COLLATE "C",
    merchant      text COLLATE "C",
    currency      text NOT NULL CHECK (currency = 'EUR'),
    name          text NOT NULL,
    iban          text NOT NULL,
    bic           text NOT NULL,
    cutoff        time NOT NULL,
    zone          text NOT NULL,
    grace_seconds integer NOT NULL CHECK (grace_seconds >= 0),
    late          text NOT NULL CHECK (late IN ('next-day', 'supplement')),
    closed_days   date[] NOT NULL,
    PRIMARY KEY (bank, merchant)
);

-- Kept for good, so that no id ever stands for a second file.
CREATE TABLE public.payout_batch (
    id             text COLLATE "C" PRIMARY KEY,
    bank           text COLLATE "C" NOT NULL,
    merchant       text COLLATE "C" NOT NULL,
    currency       text NOT NULL,
    business_date  date NOT NULL,
    sequence       integer NOT NULL,
    cutoff         timestamptz NOT NULL,
    -- The cut-off plus the grace window.
    due_time       timestamptz NOT NULL,
    status         text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'exporting', 'held', 'exported', 'empty')),

    -- What the seal freezes.
    seal_time      timestamptz,
    msg_id         text NOT NULL DEFAULT '',
    execution_date date,
    debtor_name    text NOT NULL DEFAULT '',
    debtor_iban    text NOT NULL DEFAULT '',
    debtor_bic     text NOT NULL DEFAULT '',

    -- How far the export has come. payments is NULL until they are counted.
    payments       bigint,
    total_cents    bigint NOT NULL DEFAULT 0,
    -- The one temporary file that may become the bank file.
    draft          text NOT NULL DEFAULT '',
    sha256         text NOT NULL DEFAULT '',
    -- Whether an operator has let it go out with a past execution date.
    released       boolean NOT NULL DEFAULT false,
    -- Why the latest try at the export failed.
    problem        text NOT NULL DEFAULT '',

    UNIQUE (bank, merchant, currency, business_date, sequence),
    FOREIGN KEY (bank, merchant) REFERENCES public.payout_account,
    CHECK ((status = 'pending') = (seal_time IS NULL))
);
CREATE UNIQUE INDEX payout_batch_msg_id ON public.payout_batch (msg_id) WHERE msg_id <> '';

-- One row for each payment and each cancellation. Kept for good, so that no
-- payment id is ever paid again. batch has no foreign key, which would have
-- every request lock the batch's row.
CREATE TABLE public.payout_instruction (
    position      bigint GENERATED ALWAYS AS IDENTITY,
    create_time   timestamptz NOT NULL DEFAULT statement_timestamp(),
    -- The message that brought it; NULL for HTTP.
    source        uuid,
    message_id    uuid,
    payment_id    text COLLATE "C",
    operation     text COLLATE "C" CHECK (operation IN ('pay', 'cancel')),
    sequence      integer CHECK (sequence = 1 OR sequence > 1 AND operation = 'cancel'),
    -- The status in its first answer.
    answer        text NOT NULL,
    batch         text COLLATE "C",

    -- The rest is for payments.
    business_time timestamptz,
    cents         bigint CHECK (cents BETWEEN 1 AND 99999999999),
    cancelled     boolean NOT NULL DEFAULT false,
    -- Where it went because its own batch was sealed, if it was.
    late          text NOT NULL DEFAULT '',
    end_to_end_id text,
    name          text,
    iban          text,
    bic           text,
    reference     text,
    -- Tells a repeat from another payment under the same id.
    fingerprint   bytea,

    PRIMARY KEY (payment_id, operation, sequence),
    CHECK (operation = 'cancel' OR (batch, business_time, cents, end_to_end_id, name, iban, bic, reference, fingerprint) IS NOT NULL)
);
CREATE UNIQUE INDEX payout_instruction_message ON public.payout_instruction (message_id, source) WHERE message_id IS NOT NULL;
-- A batch's file, in order.
CREATE INDEX payout_instruction_file ON public.payout_instruction (batch, position) WHERE operation = 'pay' AND NOT cancelled;

-- A payment that is not cancelled has its batch's status. So one write seals a
-- million rows, or marks them exported, and none can be left behind.
CREATE VIEW public.payout_payment AS
SELECT i.payment_id, CASE WHEN i.cancelled THEN 'cancelled' ELSE b.status END AS status,
       i.batch, b.business_date, b.cutoff, i.late, i.business_time,
       i.cents, i.name, i.iban, i.bic, i.reference, i.end_to_end_id, i.answer, i.fingerprint
FROM public.payout_instruction i JOIN public.payout_batch b ON b.id = i.batch
WHERE i.operation = 'pay';
