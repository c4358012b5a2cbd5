package admin

import (
	"github.com/lib/pq"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/humanize"
)

func (d *diagnosis) vacuumHold(h adminsql.VacuumHold) {
	what, advice, statement := "The standby", "End its long query, or turn its hot_standby_feedback off.", "TABLE pg_stat_replication"
	switch h.Kind {
	case adminsql.HoldPrepared:
		what, advice = "The prepared transaction", "Have its coordinator finish it. Only if that is gone, roll it back in that database."
		statement = "ROLLBACK PREPARED " + pq.QuoteLiteral(h.Name)
	case adminsql.HoldSlot:
		what, advice = "The replication slot", "Let its reader catch up, or end the long query on its standby. Only if the reader is gone for good, drop the slot."
		statement = "SELECT pg_drop_replication_slot(" + pq.QuoteLiteral(h.Name) + ")"
	}
	what += " " + quote(h.Name)
	if h.Database != "" {
		what += " of database " + h.Database
	}
	command := `psql "$AMENDS_DATABASE_URL"`
	if h.Elsewhere {
		command += " -c " + shellWord(`\connect `+pq.QuoteIdentifier(h.Database))
	}
	effect := "dead rows pile up"
	if h.CatalogsOnly {
		effect = "the system catalogs and the WAL grow"
	}
	d.find("vacuum", true, command+" -c "+shellWord(statement),
		"%s has held vacuum back for at least %s, so %s. %s", what, humanize.Span(h.Age), effect, advice)
}
