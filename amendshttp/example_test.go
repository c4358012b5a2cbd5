package amendshttp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/amends/amends/amendshttp"
	"github.com/amends/amends/message"
)

func ExampleCorrelate() {
	handler := amendshttp.Correlate(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "messages sent here carry", message.CorrelationID(r.Context()))
	}))

	for _, id := range []string{"cart-5", "caf\xe9"} {
		request, response := httptest.NewRequest(http.MethodPost, "/orders", nil), httptest.NewRecorder()
		request.Header.Set(amendshttp.CorrelationHeader, id)
		handler.ServeHTTP(response, request)
		fmt.Print(response.Code, " ", response.Body)
	}
	// Output:
	// 200 messages sent here carry cart-5
	// 400 {"title":"Bad Request","status":400,"detail":"invalid X-Correlation-Id \"caf\\xe9\": it must be UTF-8 with no NUL"}
}
