package tables

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/message"
)

// ProductMessageApply is sell's verdict on one order.
type ProductMessageApply struct {
	MessageID  uuid.UUID       `db:"message_id"`
	Verdict    message.Verdict `db:"verdict"`
	CreateTime time.Time       `db:"create_time"`
}

// ListProductMessageApply returns every verdict, oldest first.
func ListProductMessageApply(ctx context.Context, q Querier) ([]ProductMessageApply, error) {
	return list[ProductMessageApply](ctx, q, "product_message_apply", `
		SELECT message_id, verdict, create_time FROM product_message_apply ORDER BY create_time, message_id`)
}
