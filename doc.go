// Package amends is a transactional outbox and inbox with message compensation,
// on PostgreSQL and Redis.
//
// A service writes a message in the same transaction as its own data. The consumer
// gives the message exactly one verdict, applied or rejected, and the sender learns
// which. Redis only carries the messages: if it loses one, that costs only time.
//
// # Create a client
//
// A service needs one [Client]. [OpenPostgres] returns a pool with safe defaults,
// but any *sql.DB for PostgreSQL works. Package redispub provides the transport.
// A service that sends only to itself needs none.
//
//	db, err := amends.OpenPostgres(databaseURL)
//	err = amends.Migrate(ctx, db)
//	redis, err := redispub.Open(redisURL)
//	client, err := amends.New(db, amends.Config{
//		Name:      "orders", // the name under which this service receives
//		Transport: redis,
//		Consumers: []outbox.Consumer{{Name: "billing"}}, // the services that it sends to
//	})
//
// # Send
//
// Define a message type once, with its payload and result. [Client.Send] is one
// INSERT in your transaction, and the message goes out when that commits.
// [Client.InTx] begins and commits a transaction for you, if you have none.
//
//	var charge = message.Define[Charge, Receipt]("Charge")
//
//	err = client.InTx(ctx, func(tx *sqlx.Tx) error {
//		// Write your own rows here.
//		_, err := client.Send(ctx, tx, "billing", charge.New(Charge{Cents: 500}))
//		return err
//	})
//
// [Client.Publish] sends an event to every consumer that asked for its type.
// [Client.Revoke] cancels a message that has no verdict yet.
//
// # Receive
//
// The consumer registers a handler with [inbox.Handle]. What the handler writes in
// its transaction is committed once, however often the message arrives. It returns
// a result, or [inbox.Reject] to refuse the message, or another error to be retried.
//
//	err = inbox.Handle(client.Inbox, charge, handleCharge)
//
// # Compensate
//
// The sender undoes its own work for a rejected message in an [outbox.OnRejected]
// handler, and receives a result in an [outbox.OnApplied] handler.
//
//	err = outbox.OnRejected(client.Outbox, charge, cancelOrder)
//
// For a flow of several steps, pass client.Sagas to [saga.Register].
//
// # Run
//
// Register every handler, and then call [Client.Run] in each replica. It relays,
// receives, resends and purges until its context ends, and waits out outages of
// either server. Answer your readiness check with [Client.Ready].
//
// To be told of failures in your own code, set [Config.OnFailure] and [Config.OnStuck].
//
// # Other packages
//
// Packages outbox, inbox, saga and jobs also work without a Client. Packages
// amendstest and saga/sagatest test your handlers and sagas.
package amends
