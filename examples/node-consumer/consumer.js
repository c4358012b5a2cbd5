// A consumer with no Amends library: it follows docs/protocol.md.
// It awards loyalty points, and keeps its verdicts for good.
import pg from "pg";
import { createClient } from "@redis/client";

const consumer = "loyalty";

// All Redis databases share their channels, so the name tells them apart.
const database = Number(new URL(process.env.AMENDS_REDIS_URL).pathname.slice(1));
const channel = (direction) => `amends.${consumer}.${direction}` + (database > 0 ? `.db${database}` : "");

class Rejection extends Error {}

// A handler writes through db, and returns its result or throws.
const handlers = new Map([
  ["AwardPoints", async (db, { Customer, Points }) => {
    const { rows: [{ balance }] } = await db.query(
      `INSERT INTO points VALUES ($1, $2)
       ON CONFLICT (customer) DO UPDATE SET balance = points.balance + $2 RETURNING balance`,
      [Customer, Points]);
    if (balance < 0) throw new Rejection("too few points");
    return { Balance: balance };
  }],
]);

const tables = `
  SELECT pg_advisory_xact_lock(hashtext('loyalty tables')); -- replicas may start together
  CREATE TABLE IF NOT EXISTS points (customer integer PRIMARY KEY, balance integer NOT NULL);
  CREATE TABLE IF NOT EXISTS verdicts (source text, id uuid, outcome json, PRIMARY KEY (source, id))`;

// decide returns a frame's verdict, which stands once db's transaction commits.
async function decide(db, frame) {
  const identity = [frame.source, frame.id];
  // A second copy waits here until the first one's transaction ends.
  const inserted = await db.query("INSERT INTO verdicts VALUES ($1, $2) ON CONFLICT DO NOTHING", identity);
  if (inserted.rowCount === 0) {
    const { rows } = await db.query("SELECT outcome FROM verdicts WHERE source = $1 AND id = $2", identity);
    return rows[0].outcome;
  }
  const outcome = frame.revoked ? { verdict: "rejected", reason: "revoked by the sender" } : await handle(db, frame);
  await db.query("UPDATE verdicts SET outcome = $3 WHERE source = $1 AND id = $2", [...identity, JSON.stringify(outcome)]);
  return outcome;
}

async function handle(db, frame) {
  await db.query("SAVEPOINT handler");
  try {
    return { verdict: "applied", result: await handlers.get(frame.type)(db, frame.data) };
  } catch (error) {
    if (!(error instanceof Rejection)) throw error;
    await db.query("ROLLBACK TO SAVEPOINT handler");
    return { verdict: "rejected", reason: error.message };
  }
}

// These SQLSTATEs tell of an outage or of contention, and not of the message.
const transient = /^(08|40|53|55P03|57P|58|25006)/;

// attempt returns what to reply. It throws where the right answer is silence.
async function attempt(frame) {
  const db = await pool.connect();
  let broken = false;
  try {
    await db.query("BEGIN ISOLATION LEVEL READ COMMITTED");
    const outcome = await decide(db, frame);
    await db.query("COMMIT");
    return outcome;
  } catch (error) {
    await db.query("ROLLBACK").catch(() => { broken = true; });
    if (broken || transient.test(error.code)) throw error;
    return { error: error.message };
  } finally {
    db.release(broken);
  }
}

async function receive(text) {
  const frame = JSON.parse(text);
  if (frame.specversion !== "1.0" || frame.consumer !== consumer) return;
  if (!frame.revoked && !handlers.has(frame.type)) return;
  const { id, source, sequence } = frame;
  const reply = { id, source, consumer, sequence, attempt: frame.attempt, ...await attempt(frame) };
  await publisher.publish(channel("success"), JSON.stringify(reply));
}

// Whatever goes wrong, the sender sends the message again.
const log = (error) => console.error(JSON.stringify(String(error)));

const pool = new pg.Pool({ connectionString: process.env.AMENDS_DATABASE_URL, connectionTimeoutMillis: 5000 });
pool.on("error", log).on("connect", (db) => db.on("error", log));
await pool.query(tables);

const publisher = await createClient({ url: process.env.AMENDS_REDIS_URL }).on("error", log).connect();
const subscriber = await publisher.duplicate().on("error", log).connect();
await subscriber.subscribe(channel("send"), (text) => receive(text).catch(log));
console.log("listening");
