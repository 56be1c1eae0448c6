package providertest

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/exec"
	"k8s.io/utils/ptr"

	"github.com/nebula/nebula/providers"
)

var streamCases = []testCase{
	{"Logs honours its options", func(r *Rig) {
		w := r.Start(r.Pod("echo one; echo two; echo three"), providers.Inputs{})
		w.Await(providers.Status.Finished)
		w.AwaitLog("one\ntwo\nthree\n")
		last := ptr.To[int64](1)
		r.Expect(w.Logs(corev1.PodLogOptions{TailLines: last})).To(Equal("three\n"))
		r.Expect(w.Logs(corev1.PodLogOptions{LimitBytes: ptr.To[int64](5)})).To(Equal("one\nt"))
		r.Expect(w.Logs(corev1.PodLogOptions{TailLines: last, Timestamps: true})).To(MatchRegexp(`^\d{4}-\d\d-\d\dT\S+ three\n$`))
		r.Expect(w.Logs(corev1.PodLogOptions{SinceTime: &metav1.Time{Time: time.Now().Add(time.Hour)}})).To(BeEmpty())
		for _, opts := range []corev1.PodLogOptions{{Previous: true}, {Container: "no-such-container"}} {
			_, err := w.Logs(opts)
			r.Expect(err).To(And(HaveOccurred(), Not(MatchError(providers.ErrNotFound))), "with %+v", opts)
		}
	}},

	{"a followed log streams until the container ends", func(r *Rig) {
		w := r.Start(r.Pod("echo before; until test -e /go; do sleep 1; done; echo after; sleep 1"), providers.Inputs{})
		w.Await(Ready)
		stream, err := r.Provider.Logs(r.T.Context(), w.Ref, corev1.PodLogOptions{Container: Container, Follow: true})
		r.Expect(err).NotTo(HaveOccurred())
		lines := bufio.NewReader(stream)
		r.Expect(lines.ReadString('\n')).To(Equal("before\n"))
		r.Expect(w.Shell("touch /go")).To(BeEmpty())
		r.Expect(io.ReadAll(lines)).To(BeEquivalentTo("after\n"))
		r.Expect(stream.Close()).To(Succeed())
	}},

	{"Exec carries the three streams and the exit code", func(r *Rig) {
		w := r.Start(r.Pod(Serve), providers.Inputs{})
		w.Await(Ready)
		input := strings.Repeat("\x00binary\xff", 1<<15)
		var stdout, stderr bytes.Buffer
		err := r.Provider.Exec(r.T.Context(), w.Ref, Container, []string{"sh", "-c", `cat; printf %s "$0" >&2; exit 3`, "a b&c"},
			providers.Streams{Stdin: strings.NewReader(input), Stdout: &stdout, Stderr: &stderr})
		exit, ok := errors.AsType[exec.ExitError](err)
		r.Expect(ok).To(BeTrue(), "%v is no ExitError", err)
		r.Expect(exit.ExitStatus()).To(Equal(3))
		r.Expect(stdout.String()).To(Equal(input))
		r.Expect(stderr.String()).To(Equal("a b&c"))
	}},

	{"Exec gives a terminal its size", func(r *Rig) {
		w := r.Start(r.Pod(Serve), providers.Inputs{})
		w.Await(Ready)
		sizes := make(chan providers.TerminalSize, 1)
		sizes <- providers.TerminalSize{Width: 132, Height: 43}
		var screen bytes.Buffer
		script := `for i in $(seq 30); do test "$(stty size 2>&1)" = "43 132" && break; sleep 1; done; stty size`
		r.Expect(r.Provider.Exec(r.T.Context(), w.Ref, Container, []string{"sh", "-c", script},
			providers.Streams{Stdin: r.keyboard(""), Stdout: &screen, TTY: true, Resize: sizes})).To(Succeed())
		r.Expect(screen.String()).To(Equal("43 132\r\n"))
	}},

	{"Dial reaches an open port and reports a closed one", func(r *Rig) {
		w := r.Start(r.Pod("mkdir /www; echo hello > /www/index.html; exec httpd -f -p 8080 -h /www"), providers.Inputs{})
		w.Await(Ready)
		get := func(port int32) (string, error) {
			conn, err := r.Provider.Dial(r.T.Context(), w.Ref, port)
			if err != nil {
				return "", err
			}
			_, writeErr := io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
			if half, ok := conn.(interface{ CloseWrite() error }); ok && writeErr == nil {
				writeErr = half.CloseWrite()
			}
			reply, readErr := io.ReadAll(conn)
			return string(reply), errors.Join(writeErr, readErr, conn.Close())
		}
		r.Eventually(get).WithArguments(int32(8080)).Should(HaveSuffix("\r\n\r\nhello\n"))
		_, err := get(8081)
		r.Expect(err).To(HaveOccurred())
	}},
}

func attachJoinsStreams(r *Rig) {
	pod := r.Pod(`read -r line; echo "got $line"; sleep 1`)
	pod.Spec.Containers[0].Stdin = true
	w := r.Start(pod, providers.Inputs{})
	w.Await(Ready)
	var stdout bytes.Buffer
	streams := providers.Streams{Stdin: r.keyboard("this\n"), Stdout: &stdout}
	r.Expect(r.Provider.(providers.Attacher).Attach(r.T.Context(), w.Ref, Container, streams)).To(Succeed())
	r.Expect(stdout.String()).To(Equal("got this\n"))
}

// keyboard yields text and then stays open until the test ends.
func (r *Rig) keyboard(text string) io.Reader {
	silence, w := io.Pipe()
	r.T.Cleanup(func() { _ = w.Close() })
	return io.MultiReader(strings.NewReader(text), silence)
}
