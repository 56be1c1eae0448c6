package sshd

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

func TestOnlyListedKeysLogIn(t *testing.T) {
	t.Parallel()
	_, key := newKey()
	_, other := newKey()
	for name, tc := range map[string]struct {
		listed []string
		admit  bool
		banner string
	}{
		"from a file":         {listed: []string{line(other), line(key) + " me@my laptop\n"}, admit: true},
		"from Notepad":        {listed: []string{"\ufeff" + line(key) + "\r\n\r\n"}, admit: true},
		"indented":            {listed: []string{"\r\n  " + strings.Replace(line(key), " ", "\t", 1) + " "}, admit: true},
		"beside a broken one": {listed: []string{line(key), line(other)[:40]}, admit: true, banner: "sshKeys[1] is not a whole public key"},
		"someone else's":      {listed: []string{line(other)}},
		"in a comment":        {listed: []string{line(other) + " " + line(key)}},
		"with an option":      {listed: []string{`command="date" ` + line(key)}, banner: "sshKeys[0]"},
		"none":                {},
	} {
		t.Run(name, func(t *testing.T) {
			r, err := connect(t, key, tc.listed...)
			if tc.admit {
				r.Expect(err).NotTo(HaveOccurred())
			} else {
				r.Expect(err).To(MatchError(ContainSubstring("unable to authenticate")))
			}
			r.Expect(r.banner).To(MatchRegexp(cmp.Or(regexp.QuoteMeta(tc.banner), "^$")))
		})
	}
}

func TestACommandHasTheContainersEnvironmentAndItsOwnStreams(t *testing.T) {
	r := loggedIn(t)
	session := must(r.NewSession())
	var stdout, stderr strings.Builder
	session.Stdin, session.Stdout, session.Stderr = strings.NewReader("input\n"), &stdout, &stderr
	r.Expect(session.Setenv("SENT", "a b")).To(Succeed())
	r.Expect(session.Run(`cat; echo "${PATH%%:*} $SENT"; test -t 1 || touch here; echo oops >&2; exit 17`)).To(HaveField("ExitStatus()", 17))
	r.Expect(stdout.String()).To(Equal("input\n/image/bin a b\n"))
	r.Expect(stderr.String()).To(Equal("oops\n"))
	r.Expect(filepath.Join(r.home, "here")).To(BeARegularFile())

	// An editor sends its script to a shell that has no terminal.
	session, screen := r.session()
	session.Stdin = strings.NewReader("echo ${PATH%%:*}\n")
	r.Expect(session.Shell()).To(Succeed())
	r.Expect(session.Wait()).To(Succeed())
	r.Expect(screen).To(gbytes.Say("^/image/bin\n$"))
}

func TestASignalReachesTheCommandAndIsReported(t *testing.T) {
	r := loggedIn(t)
	session, screen := r.session()
	r.Expect(session.Start("echo up; exec sleep 600")).To(Succeed())
	r.Eventually(screen).Should(gbytes.Say("up"))
	r.Expect(session.SendRequest("exec", true, ssh.Marshal(text{"true"}))).To(BeFalse(), "a session runs one command")
	r.Expect(session.Signal(ssh.SIGTERM)).To(Succeed())
	r.Expect(session.Wait()).To(HaveField("Signal()", "TERM"))
}

func TestATerminalFollowsTheWindowAndTakesControlC(t *testing.T) {
	r := loggedIn(t)
	session, screen := r.inTerminal()
	keyboard := must(session.StdinPipe())
	r.Expect(session.Start(`echo "$TERM $(stty size)"; until [ "$(stty size)" = "50 132" ]; do sleep 0.05; done; echo resized; exec cat`)).To(Succeed())
	r.Eventually(screen).Should(gbytes.Say("vt100 30 100\r\n"))
	r.Expect(session.WindowChange(50, 132)).To(Succeed())
	r.Eventually(screen).Should(gbytes.Say("resized"))
	r.Expect(io.WriteString(keyboard, "echoed\n")).Error().NotTo(HaveOccurred())
	r.Eventually(screen).Should(gbytes.Say("echoed\r\nechoed\r\n"))
	r.Expect(io.WriteString(keyboard, "\x03")).Error().NotTo(HaveOccurred())
	r.Expect(session.Wait()).To(HaveField("Signal()", "INT"))
}

// outlive starts a job that keeps the terminal open and ignores its loss. It waits for the file "go", then makes "done".
const outlive = `trap '' HUP; (until [ -e go ] || [ ! -d "$HOME" ]; do sleep 0.05; done; touch done) & trap - HUP; `

func TestATerminalShowsAllOutputAndDoesNotWaitForBackgroundJobs(t *testing.T) {
	r := loggedIn(t)
	session, screen := r.inTerminal()
	r.Expect(session.Run(outlive + "seq 20000")).To(Succeed())
	r.Expect(bytes.Count(screen.Contents(), []byte("\r\n"))).To(Equal(20000))
}

func TestALostConnectionHangsUpTheShellAndSparesNohup(t *testing.T) {
	r := loggedIn(t)
	session, screen := r.inTerminal()
	r.Expect(session.Start(outlive + `trap 'touch hung-up; exit' HUP; echo up; while [ -d "$HOME" ]; do sleep 0.05; done`)).To(Succeed())
	r.Eventually(screen).Should(gbytes.Say("up"))
	r.Expect(r.Close()).To(Succeed())
	r.Eventually(r.exited).Should(BeClosed())
	r.Eventually(filepath.Join).WithArguments(r.home, "hung-up").Should(BeARegularFile())
	r.Expect(os.WriteFile(filepath.Join(r.home, "go"), nil, 0o600)).To(Succeed())
	r.Eventually(filepath.Join).WithArguments(r.home, "done").Should(BeARegularFile())
}

func TestSFTPStartsAtHome(t *testing.T) {
	r := loggedIn(t)
	files, data := must(sftp.NewClient(r.Client)), []byte(rand.Text())
	file := must(files.Create("model weights"))
	r.Expect(file.Write(data)).To(Equal(len(data)))
	r.Expect(file.Close()).To(Succeed())
	r.Expect(files.Close()).To(Succeed())
	r.Expect(os.ReadFile(filepath.Join(r.home, "model weights"))).To(Equal(data))
	r.Expect(must(r.NewSession()).RequestSubsystem("netconf")).NotTo(Succeed())
}

// answerAtEOF tells each caller how much it sent, once it has sent it all.
func answerAtEOF(t *testing.T, listener net.Listener) net.Addr {
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			n, _ := io.Copy(io.Discard, conn)
			fmt.Fprint(conn, n)
			_ = conn.Close()
		}
	}()
	return listener.Addr()
}

func TestForwardingCarriesHalfClosesBothWays(t *testing.T) {
	r := loggedIn(t)
	// More than a channel's window.
	const size = 3 << 20
	exchange := func(conn net.Conn) {
		defer conn.Close()
		r.Expect(conn.Write(make([]byte, size))).To(Equal(size))
		r.Expect(conn.(interface{ CloseWrite() error }).CloseWrite()).To(Succeed())
		r.Expect(io.ReadAll(conn)).To(BeEquivalentTo(fmt.Sprint(size)))
	}
	exchange(must(r.Dial("tcp", answerAtEOF(t, must(net.Listen("tcp", "127.0.0.1:0"))).String())))
	r.Expect(r.Dial("unix", filepath.Join(r.home, "absent"))).Error().To(MatchError(ContainSubstring("connect failed")))

	remote := must(r.Listen("tcp", "127.0.0.1:0"))
	exchange(must(net.Dial("tcp", answerAtEOF(t, remote).String())))
	r.Expect(remote.Close()).To(Succeed())
}

func TestAForwardedAgentLastsAsLongAsItsSession(t *testing.T) {
	r := loggedIn(t)
	keys := agent.NewKeyring()
	key, _ := newKey()
	r.Expect(keys.Add(agent.AddedKey{PrivateKey: key, Comment: "laptop"})).To(Succeed())
	r.Expect(agent.ForwardToAgent(r.Client, keys)).To(Succeed())
	session, screen := r.session()
	input := must(session.StdinPipe())
	r.Expect(agent.RequestAgentForwarding(session)).To(Succeed())
	r.Expect(session.Start("echo $SSH_AUTH_SOCK; cat")).To(Succeed())
	r.Eventually(screen).Should(gbytes.Say("\n"))

	socket := strings.TrimSpace(string(screen.Contents()))
	conn := must(net.Dial("unix", socket))
	defer conn.Close()
	r.Expect(agent.NewClient(conn).List()).To(ConsistOf(HaveField("Comment", "laptop")))
	r.Expect(r.run("echo $SSH_AUTH_SOCK")).To(Equal("\n"))
	r.Expect(input.Close()).To(Succeed())
	r.Eventually(filepath.Dir).WithArguments(socket).ShouldNot(BeADirectory())
}
