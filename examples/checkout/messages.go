package main

import "github.com/amends/amends/message"

// An Order is the data of one checkout.
type Order struct {
	// ID is the business key. It names the saga, and the charge at the gateway.
	ID string
	Request
	Reservation Reservation
	// Reason says why it failed.
	Reason string
}

// A Request is what the customer asks for.
type Request struct {
	Product  string `json:"product"`
	Quantity int32  `json:"quantity"`
	Card     string `json:"card"`
	Address  string `json:"address"`
}

// A Reservation is stock that is set aside, and its price.
type Reservation struct{ ID, Cents int64 }

// The commands that stock and payment take, and the event that starts a checkout.
var (
	Reserve = message.Define[Order, Reservation]("Reserve")
	Release = message.Define[Reservation, message.None]("Release")
	Charge  = message.Define[Order, message.None]("Charge")
	Refund  = message.Define[Order, message.None]("Refund")

	Placed = message.Define[Order, message.None]("Placed")
)
