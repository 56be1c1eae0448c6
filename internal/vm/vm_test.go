package vm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/internal/agentclient"
	"github.com/nebula/nebula/providers"
)

func TestUserDataIsSmallAndTheSameForOneAttemptOnly(t *testing.T) {
	g := NewWithT(t)
	data := func(secret string, key providers.Key) string {
		return string(NewIdentity([]byte(secret), key).UserData(Options{}))
	}
	key := providers.Key{Install: "a", Claim: "b", Attempt: 1}
	first := data("secret", key)
	g.Expect(len(first)).To(BeNumerically("<", 16000))
	g.Expect(first).To(HavePrefix("#!"))
	g.Expect(first).To(ContainSubstring(" 10270 900 21600\n"))
	g.Expect(fmt.Sprintf("%x", sha256.Sum256([]byte(first)))).To(Equal("c3afb5cab9e90620eb2fdb01b556d4adaddffe78fd83366549405e9f1d47a460"),
		"EC2 refuses a launch that is retried with other user data, as one that spans this upgrade would be; change the sum only if that is worth it")
	g.Expect([]string{
		data("other", key),
		data("secret", providers.Key{Install: "b", Claim: "b", Attempt: 1}),
		data("secret", providers.Key{Install: "a", Claim: "a", Attempt: 1}),
		data("secret", providers.Key{Install: "a", Claim: "b", Attempt: 2}),
	}).NotTo(ContainElement(first))
}

func TestTheAgentIsDeliveredOnceAndSurvivesACrashAndAReboot(t *testing.T) {
	t.Parallel()
	id := identity("a")
	in := launch(t, id, Options{})
	pid := in.reach(id)
	in.Expect(in.file("proof")).NotTo(BeAnExistingFile())
	in.Expect(must(os.Stat(in.file("."))).Mode().Perm()).To(Equal(os.FileMode(0o700)))

	nothingToDeliver := id.Dialer(in.address, "missing", nil)
	in.Expect(agentPID(t.Context(), nothingToDeliver)).To(Equal(pid))

	in.Expect(syscall.Kill(pid, syscall.SIGKILL)).To(Succeed())
	_, err := net.Listen("tcp", port(in.address))
	in.Expect(err).To(MatchError(syscall.EADDRINUSE), "the port is never free")
	in.Eventually(agentPID).WithArguments(t.Context(), nothingToDeliver).ShouldNot(Equal(pid))

	in.powerCut()
	in.boot()
	in.Expect(agentPID(t.Context(), nothingToDeliver)).To(BeNumerically(">", 0))
	in.Expect(in.off()).To(BeFalse())
}

func TestStrangersNeitherGetInNorKeepTheManagerOut(t *testing.T) {
	t.Parallel()
	id := identity("a")
	in := launch(t, id, Options{})
	strangers := map[string][]tls.Certificate{
		"no certificate":             nil,
		"another instance's manager": {identity("b").managerCertificate()},
		"the key on the instance":    {must(tls.LoadX509KeyPair(in.file("bootstrap.pem"), in.file("key.pem")))},
	}
	visit := func() {
		for name, certificates := range strangers {
			conn, err := tls.Dial("tcp", port(in.address), &tls.Config{
				InsecureSkipVerify: true,
				GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
					return &append(certificates, tls.Certificate{})[0], nil
				},
			})
			in.Expect(err).NotTo(HaveOccurred())
			in.Expect(conn.SetDeadline(time.Now().Add(time.Minute))).To(Succeed())
			_, err = conn.Read(make([]byte, 1))
			in.Expect(err).To(MatchError(ContainSubstring("remote error: tls")), name)
			conn.Close()
		}
		// The manager is slow to speak, and a crowd arrives meanwhile.
		manager := tls.Client(must(net.Dial("tcp", port(in.address))), &tls.Config{InsecureSkipVerify: true})
		defer manager.Close()
		crowd := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(newAddress())}}
		var first net.Conn
		for range 200 {
			conn := must(crowd.Dial("tcp", port(in.address)))
			t.Cleanup(func() { conn.Close() })
			first = cmp.Or(first, conn)
		}
		_, err := first.Read(make([]byte, 1))
		in.Expect(err).To(MatchError(io.EOF))
		in.Expect(manager.Handshake()).To(Succeed())
	}
	visit()
	in.Expect(in.file("agent")).NotTo(BeAnExistingFile())
	in.Expect(in.file("contact")).NotTo(BeAnExistingFile())
	pid := in.reach(id)

	strangers["the instance's certificate"] = []tls.Certificate{must(tls.LoadX509KeyPair(in.file("agent.pem"), in.file("key.pem")))}
	visit()
	in.Expect(in.reach(id)).To(Equal(pid))
}

func TestOneInstanceCannotPassForAnother(t *testing.T) {
	t.Parallel()
	a, b := identity("a"), identity("b")
	in := newInstance(t)
	_, err := in.runUserData(b.UserData(Options{}))
	in.Expect(err).NotTo(HaveOccurred())
	// The authority is no secret, so an impostor can admit a's manager.
	in.Expect(os.WriteFile(in.file("authority.pem"), encode(a.authority().Raw), 0o600)).To(Succeed())
	in.boot()
	_, err = a.Dialer(in.address, testAgent, nil)(t.Context())
	in.Expect(err).To(MatchError(ErrImpostor))
	in.Expect(in.file("agent.pem")).NotTo(BeAnExistingFile())

	key := b.key("any").Public()
	in.Expect(b.certified(parse(must(b.certify(key))))).To(BeTrue())
	in.Expect(a.certified(parse(must(b.certify(key))))).To(BeFalse())
}

type record struct{ spent, broken atomic.Bool }

func (r *record) Spent(context.Context) (bool, error) { return r.spent.Load(), nil }

func (r *record) Spend(context.Context) error {
	if r.broken.Load() {
		return errors.New("the record is broken")
	}
	r.spent.Store(true)
	return nil
}

func TestTheProofWorksOnce(t *testing.T) {
	t.Parallel()
	id, record := identity("a"), &record{}
	in := launch(t, id, Options{})
	record.broken.Store(true)
	_, err := id.Dialer(in.address, testAgent, record)(t.Context())
	in.Expect(err).To(MatchError(ContainSubstring("the record is broken")), "nothing is entrusted to the agent before the record is made")
	record.broken.Store(false)
	in.Expect(agentPID(t.Context(), id.Dialer(in.address, testAgent, record))).To(BeNumerically(">", 0))
	remembers := id.Dialer(in.address, testAgent, nil)
	in.Expect(agentPID(t.Context(), remembers)).To(BeNumerically(">", 0))

	// A second machine runs the same user data at the same address.
	in.powerCut()
	in.Expect(os.RemoveAll(in.file("."))).To(Succeed())
	_, err = in.runUserData(id.UserData(Options{}))
	in.Expect(err).NotTo(HaveOccurred())
	in.boot()
	for _, dial := range []agentclient.DialFunc{remembers, id.Dialer(in.address, testAgent, record)} {
		_, err := dial(t.Context())
		in.Expect(err).To(MatchError(ErrImpostor))
	}
	in.Expect(in.file("agent.pem")).NotTo(BeAnExistingFile())
}

// cut returns an address that leads to the instance once, and for only so many of the manager's bytes.
func cut(in *instance, limit int64) string {
	address := newAddress()
	listener := must(net.Listen("tcp", port(address)))
	go func() {
		manager := must(listener.Accept())
		listener.Close()
		defer manager.Close()
		keeper := must(net.Dial("tcp", port(in.address)))
		defer keeper.Close()
		go func() {
			_, _ = io.Copy(manager, keeper)
			manager.Close()
		}()
		_, _ = io.CopyN(keeper, manager, limit)
	}()
	return address
}

func TestANewManagerFinishesABootstrapThatWasCutShort(t *testing.T) {
	t.Parallel()
	id := identity("a")
	in := launch(t, id, Options{})
	size := must(os.Stat(testAgent)).Size()
	// In the handshake, around the certificate, in the agent, and after it.
	for _, limit := range []int64{0, 700, 1600, 2100, 2400, 3000, size / 2, size, 2 * size} {
		in.Expect(in.file("agent")).NotTo(BeAnExistingFile())
		_, err := id.Dialer(cut(in, limit), testAgent, nil)(t.Context())
		in.Expect(err).To(HaveOccurred())
	}
	in.Expect(in.file("agent")).To(BeAnExistingFile())
	in.reach(id)
}

func TestAnAbandonedInstancePowersOff(t *testing.T) {
	t.Parallel()
	id := identity("a")
	t.Run("if no manager ever calls", func(t *testing.T) {
		t.Parallel()
		in := launch(t, id, Options{FirstContact: time.Second})
		in.Eventually(in.off).Should(BeTrue())
	})
	t.Run("if its agent cannot run", func(t *testing.T) {
		t.Parallel()
		in := launch(t, id, Options{})
		broken := filepath.Join(t.TempDir(), "agent")
		in.Expect(os.WriteFile(broken, []byte("not a program"), 0o600)).To(Succeed())
		go agentclient.New(id.Dialer(in.address, broken, nil), nil).Run(t.Context())
		in.Eventually(in.file).WithArguments("agent").Should(BeAnExistingFile())
		in.age("born")
		in.Eventually(in.off).Should(BeTrue())
	})
	t.Run("once the manager has left, and not before", func(t *testing.T) {
		t.Parallel()
		in := launch(t, id, Options{Silence: 5 * time.Second})
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		go agentclient.New(id.Dialer(in.address, testAgent, nil), nil).Run(ctx)
		in.Eventually(in.file).WithArguments("contact").Should(BeAnExistingFile())
		in.age("born")
		in.Consistently(in.off, 7*time.Second).Should(BeFalse())
		port, _ := serveEcho(t)
		in.Expect(in.tunnel(id).Tunnel.Dial(t.Context(), port)).Error().NotTo(HaveOccurred())
		leave()
		in.Eventually(in.off).Should(BeTrue(), "a gateway's session is not a manager's")
	})
	t.Run("counting the silence before a reboot", func(t *testing.T) {
		t.Parallel()
		in := launch(t, id, Options{Silence: 30 * time.Minute})
		in.reach(id)
		in.powerCut()
		in.age("contact")
		in.boot()
		in.Eventually(in.off).Should(BeTrue())
	})
	t.Run("if its user data fails", func(t *testing.T) {
		t.Parallel()
		in := newInstance(t)
		in.Expect(os.Remove(filepath.Join(in.root, "bin/python3"))).To(Succeed())
		_, err := in.runUserData(id.UserData(Options{}))
		in.Expect(err).To(HaveOccurred())
		in.Expect(in.off()).To(BeTrue())
	})
}

func parse(text []byte) *x509.Certificate {
	block, _ := pem.Decode(text)
	return must(x509.ParseCertificate(block.Bytes))
}
