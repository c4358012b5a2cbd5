package redispub_test

import (
	"context"
	"fmt"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
)

// A service only opens the transport, and gives it to its outbox and inbox. This
// is what they do with it.
func Example() {
	server, err := servers.StartRedis()
	if err != nil {
		panic(err)
	}
	defer server.Close()

	transport, err := redispub.Open(server.URL(), redispub.Namespace("staging"))
	if err != nil {
		panic(err)
	}
	defer transport.Close()

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	channel := message.Channel{Name: "greetings"}
	err = transport.Subscribe(ctx, channel, message.Listener{
		Ready: func() {
			if err := transport.Publish(ctx, channel, [][]byte{[]byte("hello")}); err != nil {
				panic(err)
			}
		},
		Frame: func(frame []byte) {
			fmt.Printf("%s\n", frame)
			stop()
		},
	})
	fmt.Println(err)
	// Output:
	// hello
	// <nil>
}
