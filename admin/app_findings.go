package admin

import "fmt"

// findingsPerKind limits how many of an application's findings of one kind are listed.
const findingsPerKind = 10

// applications adds the findings of the applications in this database.
func (d *diagnosis) applications() {
	listed := map[[2]string]int{}
	for _, f := range d.apps {
		kind, more := [2]string{f.App, f.Kind}, ""
		listed[kind]++
		if listed[kind] == findingsPerKind && f.Total > findingsPerKind {
			more = fmt.Sprintf(" %s has %d more findings of this kind.", f.App, f.Total-findingsPerKind)
		}
		d.find(f.Kind, true, f.Command, "%s%s", f.Text, more)
	}
}
