// Sell is the demo consumer: it records each order from reserve as one sale.
package main

import "github.com/amends/amends/apps/shop"

func main() { shop.SellProgram().Main() }
