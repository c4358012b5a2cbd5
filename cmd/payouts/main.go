// Payouts collects a business day's payments and cancellations, and at the
// cut-off writes them as exactly one SEPA credit transfer file.
package main

import "github.com/amends/amends/apps/payouts"

func main() { payouts.Program().Main() }
