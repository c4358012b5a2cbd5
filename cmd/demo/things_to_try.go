package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const thingsToTry = `# Paste into another terminal:
export AMENDS_DATABASE_URL=${reserveURL}
export AMENDS_REDIS_URL=${redisURL}
export SELL_DATABASE_URL=${sellURL}
export RESERVE_URL=${reserveHTTP}
export PATH=${path}:"$PATH"

# Order, and look at the tables:
curl -i "$RESERVE_URL/orders" -d '{"product":"${product}","amount":2,"customer":${good}}'
reserve order ${product} 1 --customer ${blocked} --wait
worker status
psql "$AMENDS_DATABASE_URL" -c 'TABLE product_stock' -c 'TABLE product_message_detail'
psql "$SELL_DATABASE_URL" -c 'SELECT count(*), sum(amount) FROM product_sell'
tail ${logs}/*.log

# Kill sell, order some more, and run it yourself:
${killSell}
reserve order ${product} 1 --count 100
AMENDS_DATABASE_URL="$SELL_DATABASE_URL" AMENDS_LISTEN=${sellListen} sell serve
`

// thingsToTry returns shell commands for the shop as it is running now.
func (s *shop) thingsToTry() string {
	path := s.stack.Bin
	if psql, err := s.postgres.Program("psql"); err == nil {
		path += ":" + filepath.Dir(psql)
	}
	killSell := "# (It is not running now.)"
	if pid := s.sell.PID(); pid != 0 {
		killSell = fmt.Sprint("kill -9 ", pid)
	}
	values := map[string]string{
		"reserveURL":  shellQuote(s.reserveDB.URL),
		"sellURL":     shellQuote(s.sellDB.URL),
		"redisURL":    s.redis.URL(),
		"reserveHTTP": "http://" + s.reserve.Listen,
		"path":        shellQuote(path),
		"logs":        shellQuote(s.stack.Logs),
		"product":     product,
		"good":        strconv.Itoa(goodCustomer),
		"blocked":     strconv.Itoa(blockedCustomer),
		"killSell":    killSell,
		"sellListen":  s.sell.Listen,
	}
	return os.Expand(thingsToTry, func(name string) string {
		if value, ok := values[name]; ok {
			return value
		}
		return "$" + name // The shell's own.
	})
}

func shellQuote(s string) string {
	return fmt.Sprintf("'%s'", strings.ReplaceAll(s, "'", `'\''`))
}
