package servers

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// Ports are drawn from below the range that kernels use for outgoing
// connections, one of which could otherwise take a port while its server is down.
const firstPort, lastPort = 12000, 32000

// portLocks keeps the sockets that reserve ports from being garbage collected.
var portLocks struct {
	sync.Mutex
	sockets []net.PacketConn
}

// FreePort returns a TCP port that is free on 127.0.0.1. No other call returns
// it while this process lives, not even in another process: the UDP port of
// the same number is held as a lock.
func FreePort() (port int, err error) {
	for range 100 {
		port = firstPort + rand.IntN(lastPort-firstPort)
		if err = reservePort(port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}

func reservePort(port int) error {
	lock, err := net.ListenPacket("udp", Addr(port))
	if err != nil {
		return err
	}
	portLocks.Lock()
	portLocks.sockets = append(portLocks.sockets, lock)
	portLocks.Unlock()

	trial, err := net.Listen("tcp", Addr(port))
	if err != nil {
		return err
	}
	return trial.Close()
}

// Addr returns the loopback host:port for a port.
func Addr(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}
