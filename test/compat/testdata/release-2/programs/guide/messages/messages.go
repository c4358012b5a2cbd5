package messages

import "github.com/amends/amends/message"

type Order struct{ ID, Cents int }

var Charge = message.Define[Order, message.None]("Charge")
