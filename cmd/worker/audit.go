package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/cli/settings"
	"github.com/amends/amends/internal/escape"
	"github.com/amends/amends/internal/humanize"
)

type auditCommand struct {
	Consumer name              `help:"Only this consumer."`
	Repair   bool              `help:"Repair a restored consumer, without asking: send again what it had applied, and revoke what it had rejected."`
	Timeout  settings.Duration `default:"30s" help:"Give up repairing a type of message after this long without an answer."`
	signature
	output
}

func (c auditCommand) Run(ctx context.Context, env *cli.Env) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	options := admin.AuditOptions{Consumer: string(c.Consumer)}
	if c.Repair {
		options.Repair = &admin.Repair{By: c.signed(), Silence: time.Duration(c.Timeout)}
	}
	var report auditReport = auditText{env}
	if c.JSON {
		report = &auditJSON{out: escape.JSON(env.Stdout)}
	}
	sums, err := client.Audit(ctx, options, report.discrepancy)
	if sums == nil {
		return err
	}
	return cmp.Or(err, report.end(sums), auditFailure(sums))
}

func auditFailure(sums []admin.ConsumerAudit) error {
	var causes []error
	for _, s := range sums {
		if s.Error != "" {
			causes = append(causes, fmt.Errorf("cannot audit %s: %s", s.Name, s.Error))
		}
		if left := s.Discrepancies - s.Repaired; left > 0 {
			causes = append(causes, fmt.Errorf("the sender and %s disagree on %s", s.Name, humanize.Plural(left, "message")))
		}
	}
	return errors.Join(causes...)
}

// An auditReport prints as the audit goes, since there may be millions to list.
type auditReport interface {
	discrepancy(admin.Discrepancy) error
	end([]admin.ConsumerAudit) error
}

type auditText struct{ env *cli.Env }

func (r auditText) discrepancy(d admin.Discrepancy) error {
	var text string
	switch {
	case d.Repaired:
		text = fmt.Sprintf("repaired: %s has %s it again", d.Consumer, d.Inbox)
	case d.Fault == admin.Lost:
		text = fmt.Sprintf("lost: the sender recorded %s, and %s has no verdict", d.Sender, d.Consumer)
	case d.Fault == admin.Unknown:
		text = fmt.Sprintf("unknown: %s has %s it, and the sender has no record", d.Consumer, cmp.Or(d.Inbox, "begun"))
	default:
		text = fmt.Sprintf("differs: the sender recorded %s, and %s has %s it", d.Sender, d.Consumer, d.Inbox)
	}
	if d.Detail != "" {
		text += " (" + d.Detail + ")"
	}
	_, err := fmt.Fprintln(r.env.Stdout, escape.Line(fmt.Sprintf("%s  %s  %s  %s", d.ID, humanize.Stamp(d.Time), d.Type, text)))
	return err
}

func (r auditText) end(sums []admin.ConsumerAudit) error {
	return output{}.print(r.env, nil, func(p *page) {
		table(p, sums, func(s admin.ConsumerAudit) {
			var note string
			if why := cmp.Or(s.Skipped, s.Error); why != "" {
				note = "not audited: " + why
			}
			p.row(s.Name, s.Agreed, s.Unjudged, s.Discrepancies, s.Repaired, note)
		}, "CONSUMER", "AGREED", "UNJUDGED", "DISCREPANCIES", "REPAIRED", "NOTE")
	})
}

// auditJSON writes one object, a piece at a time.
type auditJSON struct {
	out   io.Writer
	begun bool
}

const auditOpening = `{"discrepancies":[`

func (r *auditJSON) discrepancy(d admin.Discrepancy) error {
	before := ","
	if !r.begun {
		before, r.begun = auditOpening, true
	}
	data, err := json.Marshal(d)
	if err == nil {
		_, err = fmt.Fprintf(r.out, "%s%s", before, data)
	}
	return err
}

func (r *auditJSON) end(sums []admin.ConsumerAudit) error {
	var before string
	if !r.begun {
		before = auditOpening
	}
	data, err := json.Marshal(sums)
	if err == nil {
		_, err = fmt.Fprintf(r.out, `%s],"consumers":%s}`+"\n", before, data)
	}
	return err
}
