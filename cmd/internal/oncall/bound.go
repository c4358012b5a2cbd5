package oncall

// StopAt leaves out of the plan the rows after one. It is for an operator who was
// asked before the plan was made, and so has not seen them.
func (p *Plan) StopAt(row int64) { p.stored.StopAt(row) }
