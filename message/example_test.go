package message_test

import (
	"context"
	"fmt"

	"github.com/amends/amends/message"
)

func ExampleDefine() {
	type Order struct{ Product string }
	type Receipt struct{ Number int }

	// These belong in a package that the sender and the consumer both import.
	sale := message.Define[Order, Receipt]("ProductMessage")
	placed := message.Define[Order, message.None]("Placed")

	fmt.Printf("%+v\n", sale.New(Order{"Kettle"}))
	fmt.Println(placed.Name())
	// Output:
	// {Type:ProductMessage Payload:{Product:Kettle}}
	// Placed
}

func ExampleWithCorrelationID() {
	// What is sent with ctx carries the id, and so does its handler's context.
	ctx := message.WithCorrelationID(context.Background(), "cart-5")
	fmt.Println(message.CorrelationID(ctx))
	// Output: cart-5
}
