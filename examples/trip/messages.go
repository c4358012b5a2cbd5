package main

import (
	"strconv"

	"github.com/amends/amends/message"
)

// supplier is the service that holds the inventory and takes the money.
const supplier = "supplier"

// The messages. The result of Book is the price in cents.
var (
	Book     = message.Define[Request, int64]("Book")
	Cancel   = message.Define[Request, message.None]("Cancel")
	Charge   = message.Define[Bill, message.None]("Charge")
	Approved = message.Define[Approval, message.None]("Approved")
)

// A Trip is the saga's data.
type Trip struct {
	ID         string      `json:"id"`
	Flight     Booking     `json:"flight"`
	Hotel      Booking     `json:"hotel"`
	Car        Booking     `json:"car"`
	Passengers []Passenger `json:"passengers"`
	Card       string      `json:"card"`
}

// A Booking is an item of the inventory, or none, and its price once it is booked.
type Booking struct {
	Item  string `json:"item"`
	Cents int64  `json:"cents"`
}

// A Passenger needs a seat.
type Passenger struct {
	Name  string `json:"name"`
	Cents int64  `json:"cents"`
}

// A Request books or cancels an item for one part of a trip.
type Request struct {
	Trip string `json:"trip"`
	Part string `json:"part"`
	Item string `json:"item"`
}

// A Bill asks for a trip's price.
type Bill struct {
	Trip  string `json:"trip"`
	Card  string `json:"card"`
	Cents int64  `json:"cents"`
}

// An Approval lets a trip be charged for.
type Approval struct {
	Trip string `json:"trip"`
}

func seatPart(index int) string { return "seat " + strconv.Itoa(index) }

func (t Trip) bill() Bill {
	bill := Bill{Trip: t.ID, Card: t.Card}
	for _, booking := range []Booking{t.Flight, t.Hotel, t.Car} {
		if booking.Item != "" {
			bill.Cents += booking.Cents
		}
	}
	for _, p := range t.Passengers {
		bill.Cents += p.Cents
	}
	return bill
}
