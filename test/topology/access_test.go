package topology

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/test/harness"
)

// certificate writes a self-signed certificate for 127.0.0.1, and its key.
func certificate(t *testing.T) (certFile, keyFile string) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	harness.Must(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "test"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	harness.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	harness.Must(t, err)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	harness.Must(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	harness.Must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certFile, keyFile
}

// documentedACL returns the command that the manual gives.
func documentedACL(t *testing.T) (command []any) {
	manual, err := os.ReadFile("../../docs/scaling.md")
	harness.Must(t, err)
	for word := range strings.FieldsSeq(regexp.MustCompile(`(?m)^ACL SETUSER .*`).FindString(string(manual))) {
		command = append(command, word)
	}
	return command
}

func TestTLSWithTheDocumentedACLCarriesMessagesAndNothingElse(t *testing.T) {
	inEachMode(t, func(t *testing.T, mode message.Mode) {
		cert, key := certificate(t)
		port, err := servers.FreePort()
		harness.Must(t, err)
		server := testenv.Redis(t, "--tls-port", strconv.Itoa(port), "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert)
		client := admin(t, server)
		harness.Must(t, client.Do(t.Context(), documentedACL(t)...).Err())

		untrusted := fmt.Sprintf("rediss://amends:PASSWORD@%s?cert_file=%s&key_file=%s", servers.Addr(port), cert, key)
		url := untrusted + "&ca_file=" + cert
		newSite(t, mode, url, redispub.Namespace("prod")).trade()
		if denied := client.Do(t.Context(), "ACL", "LOG").String(); !strings.HasSuffix(denied, "[]") {
			t.Errorf("Redis denied something: %s", denied)
		}

		for want, c := range map[string]struct{ url, namespace string }{
			"NOPERM":            {url, "staging"},
			"unknown authority": {untrusted, "prod"},
		} {
			transport, err := redispub.Open(c.url, redispub.Namespace(c.namespace), redispub.Timeout(time.Minute))
			harness.Must(t, err)
			err = transport.Publish(t.Context(), message.Channel{Name: "amends.shop.success", Mode: mode}, [][]byte{{}})
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want a refusal that says %q", err, want)
			}
			harness.Must(t, transport.Close())
		}
	})
}
