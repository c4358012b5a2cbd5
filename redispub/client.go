package redispub

import (
	"context"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
)

// connectionLifetime is how long a connection is used before it is replaced.
//
// When a host name moves to another server, connections to the old one go on
// working: even a demoted master accepts PUBLISH and SUBSCRIBE. Only a new
// connection finds the new server, and opening one needs no ACL permission.
const connectionLifetime = 4 * time.Second

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// copyClient returns a client that connects as the caller's does, but with the
// connection lifetime and the frame limit that [Open] sets. It returns nil for
// a kind of client whose options it cannot read.
func copyClient(client redis.UniversalClient, timeout time.Duration) redis.UniversalClient {
	switch client := client.(type) {
	case *redis.Client:
		o := client.Options()
		return redis.NewClient(&redis.Options{
			Network: o.Network, Addr: o.Addr, DB: o.DB, ClientName: o.ClientName,
			Dialer: limitReplies(o.Dialer), OnConnect: o.OnConnect, Limiter: o.Limiter,
			Username: o.Username, Password: o.Password, CredentialsProvider: o.CredentialsProvider,
			CredentialsProviderContext: o.CredentialsProviderContext, StreamingCredentialsProvider: o.StreamingCredentialsProvider,

			DialTimeout: timeout, ReadTimeout: timeout, PoolSize: poolSize, ConnMaxLifetime: connectionLifetime,
			MaxRetries: -1, DialerRetries: 1, Protocol: 2,
			ContextTimeoutEnabled: true, DisableIdentity: true, MaintNotificationsConfig: noNotifications(),
		})
	case *redis.ClusterClient:
		o := client.Options()
		dial := o.Dialer
		if dial == nil {
			dial = redis.NewDialer(&redis.Options{DialTimeout: timeout, TLSConfig: o.TLSConfig})
		}
		return redis.NewClusterClient(&redis.ClusterOptions{
			Addrs: o.Addrs, ClusterSlots: o.ClusterSlots, NewClient: o.NewClient, ClientName: o.ClientName,
			Dialer: limitReplies(dial), TLSConfig: o.TLSConfig, OnConnect: o.OnConnect,
			Username: o.Username, Password: o.Password, CredentialsProvider: o.CredentialsProvider,
			CredentialsProviderContext: o.CredentialsProviderContext, StreamingCredentialsProvider: o.StreamingCredentialsProvider,

			DialTimeout: timeout, ReadTimeout: timeout, PoolSize: poolSize, ConnMaxLifetime: connectionLifetime,
			MaxRetries: -1, DialerRetries: 1, Protocol: 2,
			ContextTimeoutEnabled: true, DisableIdentity: true, MaintNotificationsConfig: noNotifications(),
		})
	}
	return nil
}

// databaseNumber returns the database that the client selects.
func databaseNumber(client redis.UniversalClient) int {
	switch client := client.(type) {
	case interface{ Options() *redis.Options }:
		return client.Options().DB
	case interface{ Options() *redis.RingOptions }:
		return client.Options().DB
	}
	return 0
}
