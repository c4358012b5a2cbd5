package main

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	watersql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	shopapp "github.com/amends/amends/apps/shop"
)

func init() {
	shops.add(contestant{name: "watermill", role: peer, about: "the SQL forwarder with batches of 1,000 and a poll of 10 ms, to Redis streams and 32 consumers"},
		func(t *trial) (shop, error) { return openWatermill(t, 10*time.Millisecond, false) })
	shops.add(contestant{name: "watermill-tx", role: peer, about: "watermill, with a transaction for each sale"},
		func(t *trial) (shop, error) { return openWatermill(t, 10*time.Millisecond, true) })
	shops.add(contestant{name: "watermill-eager", role: peer, about: "a poll of 1 ms"},
		func(t *trial) (shop, error) { return openWatermill(t, time.Millisecond, false) })
}

const watermillOutbox, watermillSales = "outbox", "sales"

var watermillSchema = watersql.DefaultPostgreSQLSchema{SubscribeBatchSize: 1000}

// watermillShop is Watermill's outbox: an SQL table, its forwarder and a Redis
// stream. Nothing comes back to the sender.
type watermillShop struct {
	peerSQL
	router *message.Router
}

func openWatermill(t *trial, poll time.Duration, transactional bool) (shop, error) {
	c, err := openPeerSQL(t)
	if err != nil {
		return nil, err
	}
	c.transactional = transactional
	silent := watermill.NopLogger{}
	client := t.redisClient()
	t.atEnd(func() { _ = client.Close() })

	router, errRouter := message.NewRouter(message.RouterConfig{}, silent)
	stream, errStream := redisstream.NewPublisher(redisstream.PublisherConfig{Client: client}, silent)
	table, errTable := watersql.NewSubscriber(watersql.BeginnerFromPgx(c.reserve), watersql.SubscriberConfig{
		SchemaAdapter: watermillSchema, OffsetsAdapter: watersql.DefaultPostgreSQLOffsetsAdapter{},
		PollInterval: poll, AckDeadline: new(time.Duration(0)), // Spares a timer for each message.
	}, silent)
	if err := errors.Join(errRouter, errStream, errTable); err != nil {
		return nil, err
	}
	_, err = forwarder.NewForwarder(table, stream, silent, forwarder.Config{ForwarderTopic: watermillOutbox, Router: router})
	if err := errors.Join(err, table.SubscribeInitialize(watermillOutbox)); err != nil {
		return nil, err
	}

	w := watermillShop{c, router}
	for n := range callers {
		consumer, err := redisstream.NewSubscriber(redisstream.SubscriberConfig{
			Client: client, ConsumerGroup: shopapp.Consumer, DisableIndefiniteInitialBlock: true,
		}, silent)
		if err != nil {
			return nil, err
		}
		router.AddConsumerHandler("sell-"+strconv.Itoa(n), watermillSales, consumer, w.handle)
	}
	return w, nil
}

func (w watermillShop) handle(m *message.Message) error {
	var p orderMessage
	if err := json.Unmarshal(m.Payload, &p); err != nil {
		return err
	}
	return w.record(m.Context(), p)
}

func (w watermillShop) start() error {
	w.trial.spawn(w.router.Run)
	select {
	case <-w.router.Running():
		return nil
	case <-w.trial.ctx.Done():
		return context.Cause(w.trial.ctx)
	}
}

func (w watermillShop) place(ctx context.Context, o shopapp.Order) error {
	return w.deduct(ctx, o, func(tx pgx.Tx) error { return w.publish(tx, o) })
}

func (w watermillShop) load(ctx context.Context, orders []shopapp.Order) error {
	return pgx.BeginFunc(ctx, w.reserve, func(tx pgx.Tx) error { return w.publish(tx, orders...) })
}

func (watermillShop) publish(tx pgx.Tx, orders ...shopapp.Order) error {
	messages := make([]*message.Message, len(orders))
	for i, o := range orders {
		p := newOrderMessage(o)
		payload, err := json.Marshal(p)
		if err != nil {
			return err
		}
		messages[i] = message.NewMessage(p.ID.String(), payload)
	}
	table, err := watersql.NewPublisher(watersql.TxFromPgx(tx), watersql.PublisherConfig{SchemaAdapter: watermillSchema}, nil)
	if err != nil {
		return err
	}
	return forwarder.NewPublisher(table, forwarder.PublisherConfig{ForwarderTopic: watermillOutbox}).Publish(watermillSales, messages...)
}

// backlog is empty, as the sender is done with a message before it is sold.
func (watermillShop) backlog() string { return `SELECT WHERE false` }
