package amendshttp

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

// A testServer has limits that are small, and a read timeout that no test reaches.
type testServer struct {
	*testing.T
	addr string
	// working is told of each request to /work, which then waits for finish.
	working, finish chan struct{}
}

func startServer(t *testing.T, limit limits) testServer {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := testServer{t, l.Addr().String(), make(chan struct{}, 16), make(chan struct{})}
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/work":
			s.working <- struct{}{}
			select {
			case <-s.finish:
			case <-t.Context().Done():
			}
		case "/endless":
			for n, err := 0, error(nil); err == nil; n++ {
				if _, err = w.Write(make([]byte, 1<<16)); n == 0 {
					s.working <- struct{}{}
				}
			}
		}
	})
	limit.readTimeout = time.Hour
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- serve(ctx, l, handler, slog.New(slog.DiscardHandler), limit) }()
	t.Cleanup(func() {
		stop()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return s
}

// send opens a connection, writes text, and leaves the connection open.
func (s testServer) send(text string) net.Conn {
	s.Helper()
	conn, err := net.Dial("tcp", s.addr)
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(conn, text) // The server may have closed it already.
	return conn
}

func post(path string) string {
	return "POST " + path + " HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}"
}

func (s testServer) expectAnswer(conn net.Conn, want string) {
	s.Helper()
	if got, err := io.ReadAll(conn); !strings.Contains(string(got), want) {
		s.Errorf("got %q (%v), want %q", got, err, want)
	}
}

func (s testServer) expectClosed(conn net.Conn) {
	s.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		s.Fatal("a stalled connection is still open")
	}
}

func TestStalledClientsMakeRoomForOthers(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]string{
		"silent":        "",
		"in the header": "POST / HTTP/1.1\r\nHost: a\r\nX: ",
		"in the body":   "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{",
		"in a probe":    "GET /healthz HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startServer(t, limits{connections: 5, requests: 2, unfinishedBytes: 1 << 20})
			busy := s.send(post("/work"))
			<-s.working
			var stalled []net.Conn
			for range 20 {
				stalled = append(stalled, s.send(start))
			}
			s.expectAnswer(s.send(post("/")), "200 OK")
			// Which three stay open depends on the order in which the server read them.
			results := make(chan error, len(stalled))
			for _, conn := range stalled {
				go func() {
					_, err := io.Copy(io.Discard, conn)
					results <- err
				}()
			}
			for range 17 {
				if errors.Is(<-results, os.ErrDeadlineExceeded) {
					t.Fatal("too many stalled connections are still open")
				}
			}
			close(s.finish)
			s.expectAnswer(busy, "200 OK")
		})
	}
}

func TestAClientThatDoesNotReadItsAnswerMakesRoomToo(t *testing.T) {
	t.Parallel()
	s := startServer(t, limits{connections: 1, requests: 2, unfinishedBytes: 1 << 20})
	deaf := s.send(post("/endless"))
	<-s.working
	s.expectAnswer(s.send(post("/")), "200 OK")
	s.expectClosed(deaf)
}

func TestUnfinishedRequestsAreLimitedInBytes(t *testing.T) {
	t.Parallel()
	s := startServer(t, limits{connections: 100, requests: 50, unfinishedBytes: 10_000})
	silent := s.send("")
	large := "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9000\r\n\r\n" + strings.Repeat("x", 6000)
	first := s.send(large)
	s.send(large)
	s.expectClosed(first)
	// Finished requests give their bytes back.
	for range 200 {
		s.expectAnswer(s.send(post("/")), "200 OK")
	}
	_, _ = io.WriteString(silent, post("/"))
	s.expectAnswer(silent, "200 OK")
}

func TestHeaderLinesCountAgainstTheByteLimitAndBodyLinesDoNot(t *testing.T) {
	t.Parallel()
	s := startServer(t, limits{connections: 100, requests: 50, unfinishedBytes: 1 << 20})
	// The text alone is 42 KB, far below the limit.
	s.expectClosed(s.send("GET / HTTP/1.1\r\nHost: a\r\n" + strings.Repeat("a: b\r\n", 7000)))

	body := strings.Repeat("line\r\n", 50_000)
	s.expectAnswer(s.send("POST / HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: 300000\r\n\r\n"+body), "200 OK")
}

func TestRequestsPastTheLimitAreRefusedAndHealthChecksAreNot(t *testing.T) {
	t.Parallel()
	s := startServer(t, limits{connections: 3, requests: 2, unfinishedBytes: 1 << 20})
	busy := []net.Conn{s.send(post("/work")), s.send(post("/work"))}
	<-s.working
	<-s.working
	s.expectAnswer(s.send(post("/")), "limit of 2 requests")
	s.expectAnswer(s.send(post("/healthz")), "200 OK")
	close(s.finish)
	for _, conn := range busy {
		s.expectAnswer(conn, "200 OK")
	}
	s.expectAnswer(s.send(post("/")), "200 OK")
}

func TestAHugeBodyIsRefused(t *testing.T) {
	t.Parallel()
	s := startServer(t, limits{connections: 3, requests: 2, unfinishedBytes: 8 << 20})
	s.expectAnswer(s.send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 99999999\r\n\r\n"+strings.Repeat("x", maxBodyBytes+1)), "413")
}
