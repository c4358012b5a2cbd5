package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/amends/amends/tables"
)

// A ledger is the content of the four tables.
type ledger struct {
	stock    []tables.ProductStock
	messages []tables.ProductMessage
	verdicts []tables.ProductMessageApply
	sales    []tables.ProductSell
}

func (s *shop) readLedger(ctx context.Context) (ledger, error) {
	var (
		l    ledger
		errs [4]error
	)
	l.stock, errs[0] = tables.ListProductStock(ctx, s.reserveDB)
	l.messages, errs[1] = tables.ListProductMessage(ctx, s.reserveDB)
	l.verdicts, errs[2] = tables.ListProductMessageApply(ctx, s.sellDB)
	l.sales, errs[3] = tables.ListProductSell(ctx, s.sellDB)
	return l, errors.Join(errs[:]...)
}

// showTables prints the two databases side by side, and highlights what has changed
// since it last did.
func (s *shop) showTables(ctx context.Context) error {
	now, err := s.readLedger(ctx)
	if err != nil {
		return err
	}
	was := s.shown
	s.shown = now
	s.out.show(slices.Concat(
		s.out.sideBySide([]cell{{faint, "reserve's database"}}, []cell{{faint, "sell's database"}}),
		s.out.sideBySide(
			table("product_stock", was.stock, now.stock, stockRow),
			table("product_message_apply", was.verdicts, now.verdicts, verdictRow)),
		s.out.sideBySide(
			table("product_message", was.messages, now.messages, messageRow),
			table("product_sell", was.sales, now.sales, saleRow)),
	))
	return nil
}

// A cell is one line of one table.
type cell struct {
	style style
	text  string
}

// table lists the rows like a diff.
func table[Row any](name string, was, now []Row, format func(Row) string) []cell {
	among := func(rows []Row, text string) bool {
		return slices.ContainsFunc(rows, func(row Row) bool { return format(row) == text })
	}
	cells := []cell{{bold, name}}
	for _, row := range was {
		if text := format(row); !among(now, text) {
			cells = append(cells, cell{red, "- " + text})
		}
	}
	for _, row := range now {
		if text := format(row); among(was, text) {
			cells = append(cells, cell{plain, "  " + text})
		} else {
			cells = append(cells, cell{green, "+ " + text})
		}
	}
	if len(cells) == 1 {
		cells = append(cells, cell{faint, "  (empty)"})
	}
	return cells
}

func (n *narrator) sideBySide(left, right []cell) []string {
	at := func(cells []cell, i int) cell {
		if i < len(cells) {
			return cells[i]
		}
		return cell{style: plain}
	}
	lines := make([]string, max(len(left), len(right)))
	for i := range lines {
		l, r := at(left, i), at(right, i)
		lines[i] = n.paint(l.style, fmt.Sprintf("%-34s", l.text)) + n.paint(faint, " │ ") + n.paint(r.style, r.text)
	}
	return lines
}

func stockRow(r tables.ProductStock) string { return fmt.Sprintf("%s  %d", r.Product, r.Amount) }

func messageRow(r tables.ProductMessage) string {
	return fmt.Sprintf("%s  %d × %s  %s", short(r.MessageID), orZero(r.Amount), orZero(r.Product), r.State)
}

func verdictRow(r tables.ProductMessageApply) string {
	return fmt.Sprintf("%s  %s", short(r.MessageID), r.Verdict)
}

func saleRow(r tables.ProductSell) string {
	return fmt.Sprintf("%s  %d × %s  customer %d", short(r.MessageID), r.Amount, r.Product, orZero(r.Customer))
}

// short gives the end of an id, since its start is a time that neighbours share.
func short(id uuid.UUID) string { return fmt.Sprintf("…%x", id[13:]) }

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
