package servers

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// Redis is a private Redis server. It saves nothing, so it comes back empty.
type Redis struct {
	process Process
	port    int
	dir     *Dir
	ready   string
}

// StartRedis creates a server and returns once it accepts connections. The
// arguments go to redis-server, as in StartRedis("--maxmemory", "10mb").
func StartRedis(args ...string) (*Redis, error) {
	return startRedis(redisReady, func(*Redis) ([]string, error) { return nil, nil }, args...)
}

const redisReady = "Ready to accept connections"

// startRedis starts a server that prints ready once it is. Its first arguments
// come from prepare, which can use its port and its directory.
func startRedis(ready string, prepare func(*Redis) ([]string, error), args ...string) (*Redis, error) {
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
	r := &Redis{port: port, dir: dir, ready: ready, process: Process{Path: path, Env: []string{"LC_ALL=C"}, dir: dir.Path}}
	first, err := prepare(r)
	if err == nil {
		r.process.Args = slices.Concat(first, []string{"--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--save", ""}, args)
		err = r.Start()
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// StartSentinel starts a Redis Sentinel that watches master under the given
// name, and is quick to fail over once quorum sentinels agree.
func StartSentinel(name string, master *Redis, quorum int) (*Redis, error) {
	config := fmt.Sprintf("sentinel monitor %[1]s 127.0.0.1 %d %d\n"+
		"sentinel down-after-milliseconds %[1]s 2000\nsentinel failover-timeout %[1]s 5000\n", name, master.port, quorum)
	return startRedis("+monitor master", func(r *Redis) ([]string, error) {
		path := filepath.Join(r.dir.Path, "sentinel.conf")
		return []string{path, "--sentinel"}, os.WriteFile(path, []byte(config), 0o600)
	})
}

// StartSentinelWith starts a Redis Sentinel on a configuration file, which it
// rewrites. The arguments go to redis-server.
func StartSentinelWith(config string, args ...string) (*Redis, error) {
	return startRedis("+monitor master", func(*Redis) ([]string, error) { return []string{config, "--sentinel"}, nil }, args...)
}

// Port returns the server's port.
func (r *Redis) Port() int { return r.port }

// Addr returns the server's host:port.
func (r *Redis) Addr() string { return Addr(r.port) }

// URL returns the server's URL.
func (r *Redis) URL() string { return "redis://" + r.Addr() }

// Start brings a killed server back on its port, and returns once it accepts
// connections.
func (r *Redis) Start() error { return r.process.startUntil(r.ready) }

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
