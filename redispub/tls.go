package redispub

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
)

// tlsFiles is what the PEM files named in a URL hold.
type tlsFiles struct {
	authorities  *x509.CertPool // nil for the system's
	certificates []tls.Certificate
}

// takeTLSFiles removes ca_file, cert_file and key_file from query, and reads them.
func takeTLSFiles(query url.Values, scheme string) (files tlsFiles, err error) {
	ca, cert, key := take(query, "ca_file"), take(query, "cert_file"), take(query, "key_file")
	if ca+cert+key != "" && scheme != "rediss" {
		return files, errors.New("certificates need TLS: begin it with rediss://")
	}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return files, fmt.Errorf("ca_file: %w", err)
		}
		files.authorities = x509.NewCertPool()
		if !files.authorities.AppendCertsFromPEM(pem) {
			return files, fmt.Errorf("ca_file: %q holds no PEM certificate", ca)
		}
	}
	if cert+key != "" {
		// One file may hold both.
		pair, err := tls.LoadX509KeyPair(cmp.Or(cert, key), cmp.Or(key, cert))
		if err != nil {
			return files, fmt.Errorf("cert_file and key_file: %w", err)
		}
		files.certificates = []tls.Certificate{pair}
	}
	return files, nil
}

func (f tlsFiles) addTo(config *tls.Config) {
	if config != nil {
		config.RootCAs, config.Certificates = f.authorities, f.certificates
	}
}

// nodeDialer connects to the nodes of a Sentinel or Cluster deployment, each
// under its own name. config is nil without TLS.
func nodeDialer(config *tls.Config, timeout time.Duration) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		host, _, err := net.SplitHostPort(addr)
		if err != nil {
			return nil, err
		}
		return redis.NewDialer(&redis.Options{DialTimeout: timeout, TLSConfig: nodeConfig(config, host)})(ctx, network, addr)
	}
}

// nodeConfig checks a node's certificate against the node's own host.
//
// Redis announces nodes by IP address unless it is told otherwise, and public
// authorities rarely certify one. So if host is an IP address and the
// certificate lists none, the certificate must name the URL's first host.
func nodeConfig(shared *tls.Config, host string) *tls.Config {
	if shared == nil || shared.InsecureSkipVerify || shared.ServerName == "" {
		return shared
	}
	config := shared.Clone()
	if net.ParseIP(host) == nil {
		config.ServerName = host
		return config
	}
	config.InsecureSkipVerify = true // VerifyConnection replaces the default check.
	config.VerifyConnection = func(state tls.ConnectionState) error {
		leaf := state.PeerCertificates[0]
		options := x509.VerifyOptions{DNSName: host, Roots: shared.RootCAs, Intermediates: x509.NewCertPool()}
		if len(leaf.IPAddresses) == 0 {
			options.DNSName = shared.ServerName
		}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		_, err := leaf.Verify(options)
		return err
	}
	return config
}
