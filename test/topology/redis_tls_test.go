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
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/test/harness"
)

// A tlsFleet makes a self-signed certificate for each node, and one file that trusts them all.
type tlsFleet struct {
	t      *testing.T
	caFile string
	trust  []byte
}

func newTLSFleet(t *testing.T) *tlsFleet {
	return &tlsFleet{t: t, caFile: filepath.Join(t.TempDir(), "ca.pem")}
}

// node returns a TLS port, and the arguments with which redis-server shows a
// certificate for host there.
func (f *tlsFleet) node(host string) (port string, args []string) {
	t := f.t
	public, private, err := ed25519.GenerateKey(rand.Reader)
	harness.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = rand.Text()
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	harness.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	harness.Must(t, err)
	certPEM, file := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), filepath.Join(t.TempDir(), "node.pem")
	f.trust = append(f.trust, certPEM...)
	harness.Must(t, os.WriteFile(f.caFile, f.trust, 0o600))
	harness.Must(t, os.WriteFile(file, append(certPEM, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))

	free, err := servers.FreePort()
	harness.Must(t, err)
	port = strconv.Itoa(free)
	return port, []string{"--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file, "--tls-auth-clients", "no", "--tls-ca-cert-file", f.caFile}
}

// nodeCases has the host in the URL, which the first node's certificate names,
// and the host and certificate of the node that it refers clients to.
var nodeCases = map[string]struct {
	first, announced, certified string
	refused                     bool
}{
	"its own address":                    {"localhost", "127.0.0.1", "127.0.0.1", false},
	"its own name":                       {"127.0.0.1", "localhost", "localhost", false},
	"a shared name, for a bare address":  {"localhost", "127.0.0.1", "localhost", false},
	"the first host's, for a named node": {"127.0.0.1", "localhost", "127.0.0.1", true},
	"another address":                    {"localhost", "127.0.0.1", "127.0.0.2", true},
	"another name":                       {"localhost", "127.0.0.1", "other.test", true},
}

// checkTLS publishes and counts subscribers, which reaches every node.
func checkTLS(t *testing.T, url string, refused bool) {
	transport, err := redispub.Open(url, redispub.Timeout(time.Minute))
	harness.Must(t, err)
	defer transport.Close()
	channel := message.Channel{Name: "amends.shop.send"}
	if _, err = transport.Subscribers(t.Context(), channel); err == nil {
		err = transport.Publish(t.Context(), channel, [][]byte{{}})
	}
	if refused && (err == nil || !strings.Contains(err.Error(), "x509")) || !refused && err != nil {
		t.Errorf("got %v, and a refusal of the certificate is expected: %t", err, refused)
	}
}

func TestWithSentinelEachNodesCertificateIsCheckedAgainstItsOwnHost(t *testing.T) {
	testenv.Topology(t)
	t.Parallel()
	for name, c := range nodeCases {
		t.Run(name, func(t *testing.T) {
			fleet := newTLSFleet(t)
			masterPort, masterArgs := fleet.node(c.certified)
			sentinelPort, sentinelArgs := fleet.node(c.first)
			testenv.Redis(t, masterArgs...)
			config := filepath.Join(t.TempDir(), "sentinel.conf")
			harness.Must(t, os.WriteFile(config, fmt.Appendf(nil,
				"sentinel resolve-hostnames yes\nsentinel announce-hostnames yes\nsentinel monitor main %s %s 1\n", c.announced, masterPort), 0o600))
			sentinel, err := servers.StartSentinelWith(config, append(sentinelArgs, "--tls-replication", "yes")...)
			harness.Must(t, err)
			t.Cleanup(func() { harness.Must(t, sentinel.Close()) })

			checkTLS(t, fmt.Sprintf("rediss://%s?master_name=main&ca_file=%s", net.JoinHostPort(c.first, sentinelPort), fleet.caFile), c.refused)
		})
	}
}

func TestInAClusterEachNodesCertificateIsCheckedAgainstItsOwnHost(t *testing.T) {
	testenv.Topology(t)
	t.Parallel()
	for name, c := range nodeCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fleet := newTLSFleet(t)
			firstPort, firstArgs := fleet.node(c.first)
			secondPort, secondArgs := fleet.node(c.certified)
			start := func(host string, args []string) (client *redis.Client, bus int) {
				bus, err := servers.FreePort()
				harness.Must(t, err)
				args = append(args, "--cluster-enabled", "yes", "--tls-cluster", "yes", "--cluster-port", strconv.Itoa(bus))
				args = append(args, "--cluster-announce-hostname", host, "--cluster-preferred-endpoint-type", "hostname")
				return admin(t, testenv.Redis(t, args...)), bus
			}
			first, _ := start(c.first, firstArgs)
			second, bus := start(c.announced, secondArgs)
			harness.Must(t, second.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
			harness.Must(t, first.Do(t.Context(), "CLUSTER", "MEET", "127.0.0.1", secondPort, bus).Err())
			testenv.Eventually(t, "the first node knows the second", func() bool {
				slots := first.ClusterSlots(t.Context()).Val() //nolint:staticcheck // The cluster client finds its nodes with this command.
				return len(slots) == 1 && strings.HasPrefix(slots[0].Nodes[0].Addr, c.announced+":")
			})

			checkTLS(t, fmt.Sprintf("rediss://%s?cluster=true&ca_file=%s", net.JoinHostPort(c.first, firstPort), fleet.caFile), c.refused)
		})
	}
}
