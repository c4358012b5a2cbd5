package payouts

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/amends/amends/apps/payouts/calendar"
	"github.com/amends/amends/apps/payouts/sepa"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/message"
)

type setAccountCommand struct {
	Bank     string        `arg:"" help:"Your code for the bank."`
	Merchant string        `arg:"" help:"Your code for the merchant."`
	Name     string        `required:"" help:"The account holder's name."`
	IBAN     string        `required:"" help:"The account that pays."`
	BIC      string        `help:"Its bank's BIC."`
	Currency string        `default:"EUR" help:"Only EUR."`
	Cutoff   string        `required:"" placeholder:"16:00" help:"The local time at which a business day ends."`
	Zone     string        `required:"" placeholder:"Europe/Berlin" help:"The IANA time zone of the cut-off."`
	Grace    time.Duration `default:"5m" help:"How long after the cut-off to wait for requests that are on their way."`
	Late     latePolicy    `default:"next-day" enum:"next-day,supplement" help:"Where a payment goes when its batch is sealed: next-day or supplement."`
	Closed   []string      `placeholder:"2027-12-24" help:"Days on which the bank is closed, besides those of TARGET."`

	account account
}

// AfterApply checks the arguments, once kong has found them all.
func (c *setAccountCommand) AfterApply() error {
	f := &form{values: map[string]string{
		"bank": c.Bank, "merchant": c.Merchant, "name": c.Name, "iban": c.IBAN, "bic": c.BIC,
		"currency": c.Currency, "cutoff": c.Cutoff, "zone": strings.TrimSpace(c.Zone),
	}}
	c.account = account{
		bank: required(f, "bank", parseCode), merchant: required(f, "merchant", parseCode), holder: readParty(f),
		calendar: calendar.Calendar{Clock: required(f, "cutoff", calendar.ParseClock), Zone: required(f, "zone", calendar.Zone)},
		grace:    c.Grace, late: c.Late,
	}
	required(f, "currency", sepa.Currency)
	if c.Grace < 0 || c.Grace >= 24*time.Hour || c.Grace%time.Second != 0 {
		f.refuse("grace", errors.New("must be whole seconds, from 0s to under 24h"))
	}
	for _, text := range c.Closed {
		day, err := calendar.ParseDate(text)
		f.refuse("closed", err)
		c.account.calendar.Closed = append(c.account.calendar.Closed, day)
	}
	return f.err
}

func (c *setAccountCommand) Run(ctx context.Context, env *cli.Env) error {
	a := c.account
	if err := runCommand(ctx, env, func(_ *service, tx message.Tx) error { return a.save(ctx, tx) }); err != nil {
		return err
	}
	if clock := a.calendar.Clock; clock.Add(a.grace).Day() != clock.Day() {
		env.Log.Warn("the grace window ends after midnight, so each file will be held for its past execution date")
	}
	_, err := fmt.Fprintf(env.Stdout, "%s at %s pays as %q from %s. Cut-off %s %s, grace %s, late %s, %d closed days of its own.\n",
		a.merchant, a.bank, a.holder.Name, a.holder.IBAN, a.calendar.Clock.Format(time.TimeOnly), a.calendar.Zone, a.grace, a.late, len(a.calendar.Closed))
	return err
}
