package servers

import (
	"errors"
	"strconv"
)

// Redis is a private Redis server. It saves nothing, so it comes back empty.
type Redis struct {
	process Process
	port    int
	dir     *Dir
}

// StartRedis creates a server and returns once it accepts connections. The
// arguments go to redis-server, as in StartRedis("--maxmemory", "10mb").
func StartRedis(args ...string) (*Redis, error) {
	path, err := find("redis-server", "AMENDS_REDIS_BIN")
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	dir, err := TempDir("redis")
	if err != nil {
		return nil, err
	}
	r := &Redis{port: port, dir: dir, process: Process{
		Path: path,
		Args: append([]string{"--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--save", ""}, args...),
		Env:  []string{"LC_ALL=C"},
		dir:  dir.Path,
	}}
	if err := r.Start(); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// Addr returns the server's host:port.
func (r *Redis) Addr() string { return Addr(r.port) }

// URL returns the server's URL.
func (r *Redis) URL() string { return "redis://" + r.Addr() }

// Log returns what the server has logged.
func (r *Redis) Log() string { return r.process.Log() }

// Start brings a killed server back on its port, and returns once it accepts
// connections.
func (r *Redis) Start() error { return r.process.startUntil("Ready to accept connections") }

// Kill is kill -9. It returns once the server is gone.
func (r *Redis) Kill() { r.process.Kill() }

// Freeze suspends the server. Connections stay open and go silent.
func (r *Redis) Freeze() error { return r.process.Freeze() }

// Thaw lets a frozen server go on.
func (r *Redis) Thaw() error { return r.process.Thaw() }

// Close ends the server, whatever state it is in, and deletes its directory.
func (r *Redis) Close() error {
	r.Kill()
	return r.dir.Remove()
}
