package redispub

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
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
