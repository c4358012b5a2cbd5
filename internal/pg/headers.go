package pg

import (
	"database/sql"

	"github.com/amends/amends/internal/wire"
)

// Headers scans a headers column, which may be NULL.
func Headers(headers *wire.Headers) sql.Scanner { return Text((*string)(headers)) }

// HeaderMap is Headers into a map.
func HeaderMap(headers *map[string]string) sql.Scanner { return (*headerMapScanner)(headers) }

type headerMapScanner map[string]string

func (m *headerMapScanner) Scan(src any) error {
	var headers wire.Headers
	err := Headers(&headers).Scan(src)
	*m = headers.Map()
	return err
}
