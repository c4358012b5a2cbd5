// Reserve is the demo sender: it takes orders, deducts their stock, and puts
// the stock back when sell rejects one.
package main

import "github.com/amends/amends/apps/shop"

func main() { shop.ReserveProgram().Main() }
