package admin

import (
	"strings"

	"github.com/amends/amends/internal/jobsql"
)

// missingRetentions finds what purge keeps for ever, as it does after an upgrade.
func (d *diagnosis) missingRetentions() {
	for _, name := range []string{jobsql.HistoryRetention, jobsql.InboxRetention} {
		if _, stored := d.retentions[name]; !stored {
			d.find("retention", false, "AMENDS_"+strings.ToUpper(name)+"_RETENTION=168h worker purge",
				"No %[1]s retention is stored, so purge deletes nothing from the %[1]s. Store the one that you want.", name)
		}
	}
}
