package attempt

import "context"

// A Borrower is the only argument of an ExecContext that asks the driver for the
// handler's connection, to run statements on it without database/sql.
type Borrower interface {
	// ReportTo sets the Observer of those statements. The returned function is called
	// when the handler returns, and must leave the connection free.
	ReportTo(Observer) (end func())
}

// An Observer follows a handler's statements.
type Observer interface {
	// Begin starts a statement, and returns the context to run it with.
	Begin(context.Context) context.Context
	// Finish ends the statement that Begin started with this context.
	Finish(context.Context, error)
}

type observer struct{ tx *handlerTx }

func (o observer) Begin(ctx context.Context) context.Context { return o.tx.begin(ctx) }
func (o observer) Finish(ctx context.Context, err error)     { o.tx.finish(ctx, err) }

// noteBorrower registers a statement's argument if it is a Borrower.
func (tx *handlerTx) noteBorrower(args []any) {
	if len(args) != 1 {
		return
	}
	if borrower, ok := args[0].(Borrower); ok {
		end := borrower.ReportTo(observer{tx})
		tx.mu.Lock()
		defer tx.mu.Unlock()
		tx.loans = append(tx.loans, end)
	}
}
