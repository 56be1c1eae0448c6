package modal_test

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	sdk "github.com/modal-labs/modal-client/go"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nebula/nebula/tests/clouds/modal"
)

func TestSandboxRunsItsCommand(t *testing.T) {
	onBothBackends(t, func(r *rig, gpu string) {
		sb := r.create(sdk.SandboxCreateParams{
			GPU: gpu, Env: map[string]string{"WHO": "world"}, Workdir: "/srv/app",
			Command: shell(`read greeting; echo $greeting $WHO in $(pwd); echo oops >&2; exit 3`),
		})
		r.Expect(io.WriteString(sb.Stdin, "hello\n")).To(Equal(6))
		r.Expect(r.read(sb.Stdout)).To(Equal("hello world in /srv/app\n"))
		r.Expect(r.read(sb.Stderr)).To(Equal("oops\n"))
		r.Expect(sb.Wait(r.ctx, nil)).To(Equal(3))
		r.Expect(r.server.Ledger().Sandboxes).To(ConsistOf(And(HaveField("Status", modal.Failure), HaveField("Timeout", 5*time.Minute))))
	})
}

func TestExecHasStreamsFilesAndSignals(t *testing.T) {
	onBothBackends(t, func(r *rig, gpu string) {
		sb := r.create(sdk.SandboxCreateParams{GPU: gpu, Command: shell("sleep 600")})
		large := strings.Repeat("0123456789abcde\n", 1<<16)
		r.Expect(sb.Filesystem.WriteText(r.ctx, large, "/new/file", nil)).To(Succeed())
		r.Expect(r.run(sb, "wc -c </new/file")).To(Equal("1048576\n"))
		r.Expect(sb.Filesystem.ReadText(r.ctx, "/new/file", nil)).To(HaveLen(len(large)))
		_, err := sb.Filesystem.ReadText(r.ctx, "/absent", nil)
		r.Expect(err).To(BeAssignableToTypeOf(sdk.SandboxFilesystemNotFoundError{}))

		// A write that is repeated after a lost reply arrives once.
		r.server.SetFaults(modal.Faults{LoseReplies: map[string]int{"TaskExecStart": 1, "TaskExecStdinWrite": 1}})
		p, err := sb.Exec(r.ctx, shell("cat; kill -TERM $$"), nil)
		r.Expect(err).NotTo(HaveOccurred())
		r.Expect(io.WriteString(p.Stdin, "once")).To(Equal(4))
		r.Expect(p.Stdin.Close()).To(Succeed())
		r.Expect(r.read(p.Stdout)).To(Equal("once"))
		r.Expect(p.Wait(r.ctx, nil)).To(Equal(143))

		p, err = sb.Exec(r.ctx, shell("stty size"), &sdk.SandboxExecParams{PTY: true})
		r.Expect(err).NotTo(HaveOccurred())
		r.Expect(r.read(p.Stdout)).To(Equal("24 80\r\n"))
	})
}

func TestSandboxesShareOnlyVolumes(t *testing.T) {
	r := newRig(t)
	volume, err := r.client.Volumes.FromName(r.ctx, "data", &sdk.VolumeFromNameParams{CreateIfMissing: true})
	r.Expect(err).NotTo(HaveOccurred())
	writer := r.create(sdk.SandboxCreateParams{Command: shell("sleep 601"), Volumes: map[string]*sdk.Volume{"/data": volume}})
	readOnly := volume.WithMountOptions(&sdk.VolumeMountOptionsParams{ReadOnly: new(true)})
	reader := r.create(sdk.SandboxCreateParams{Command: shell("sleep 602"), Volumes: map[string]*sdk.Volume{"/in": readOnly}})

	r.Expect(r.run(writer, "echo shared >/data/file; touch /tmp/private; httpd -p 80")).To(BeEmpty())
	r.Expect(r.run(reader, "cat /in/file; ls /tmp; httpd -p 80")).To(Equal("shared\n"))
	r.Expect(r.run(reader, "touch /in/file")).To(ContainSubstring("Read-only"))
	r.Expect(r.run(reader, "ps")).To(And(ContainSubstring("sleep 602"), Not(ContainSubstring("sleep 601"))))
}

func TestNoProcessOutlivesTheServer(t *testing.T) {
	r := newRig(t)
	marker := "left-behind-" + r.app.AppID
	running := func() (n int) {
		paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, path := range paths {
			if cmdline, _ := os.ReadFile(path); strings.Contains(string(cmdline), marker) {
				n++
			}
		}
		return n
	}
	sb := r.create(sdk.SandboxCreateParams{Command: shell("sleep 600")})
	r.run(sb, "setsid sh -c 'sleep 600; : "+marker+"' >/dev/null 2>&1 &")
	r.Eventually(running).ShouldNot(BeZero())
	r.Expect(r.server.Close()).To(Succeed())
	r.Eventually(running).Should(BeZero())
	r.Expect(r.server.Ledger().Live()).To(BeEmpty())
}

func TestImagesAreBuiltOnceAndKeepTheirEntrypoint(t *testing.T) {
	r := newRig(t)
	r.server.AddImage("example.com/app:1", modal.Image{Entrypoint: []string{"echo", "entry"}, Cmd: []string{"cmd"}, Username: "me", Password: "pw"})
	_, err := r.client.Images.FromRegistry("example.com/app:1", nil).Build(r.ctx, r.app, nil)
	r.Expect(err).To(MatchError(ContainSubstring("unauthorized")))

	login, err := r.client.Secrets.FromMap(r.ctx, map[string]string{"REGISTRY_USERNAME": "me", "REGISTRY_PASSWORD": "pw"}, nil)
	r.Expect(err).NotTo(HaveOccurred())
	output := func(dockerfile []string, command ...string) string {
		r.image = r.client.Images.FromRegistry("example.com/app:1", &sdk.ImageFromRegistryParams{Secret: login}).DockerfileCommands(dockerfile, nil)
		return r.read(r.create(sdk.SandboxCreateParams{Command: command}).Stdout)
	}
	r.Expect(output(nil)).To(Equal("entry cmd\n"))
	r.Expect(output(nil, "echo", "mine")).To(Equal("entry echo mine\n"))
	r.Expect(output([]string{"ENTRYPOINT []"}, "echo", "mine")).To(Equal("mine\n"))
	r.Expect(r.server.Ledger().Builds).To(HaveLen(3), "the refused pull, the pull, and the layer")
}

func TestWorkspacesAreApart(t *testing.T) {
	r := newRig(t)
	sb := r.create(sdk.SandboxCreateParams{Command: shell("sleep 600")})
	other := r.connect(modal.OtherToken)
	r.Expect(r.list(other, nil)).To(BeEmpty())
	foreign, err := other.Sandboxes.FromID(r.ctx, sb.SandboxID, nil)
	r.Expect(err).NotTo(HaveOccurred())
	_, err = foreign.Terminate(r.ctx, nil)
	r.Expect(status.Code(err)).To(Equal(codes.NotFound))

	_, err = r.connect(modal.Token{ID: modal.DefaultToken.ID, Secret: "as-wrong"}).Apps.FromName(r.ctx, "test", nil)
	r.Expect(status.Code(err)).To(Equal(codes.Unauthenticated))
}

func TestListsArePagedAndFiltered(t *testing.T) {
	r := newRig(t)
	r.server.SetFaults(modal.Faults{Queued: []string{"CPU"}})
	for range 101 {
		r.create(sdk.SandboxCreateParams{Tags: map[string]string{"kind": "many"}})
	}
	one := r.create(sdk.SandboxCreateParams{GPU: "L4", Command: shell("sleep 600"), Tags: map[string]string{"kind": "one"}})
	r.Expect(r.list(r.client, nil)).To(HaveLen(102))
	r.Expect(r.server.Ledger().Calls["SandboxListV2"]).To(HaveLen(3))
	r.Expect(r.list(r.client, map[string]string{"kind": "one"})).To(ConsistOf(one.SandboxID))
}

func TestALostReplyDoublesNothing(t *testing.T) {
	onBothBackends(t, func(r *rig, gpu string) {
		r.server.SetFaults(modal.Faults{LoseReplies: map[string]int{"SandboxCreate": 3, "SandboxCreateV2": 3}})
		params := sdk.SandboxCreateParams{GPU: gpu, Name: "only", Command: shell("sleep 600")}
		sb := r.create(params)
		_, err := r.try(params)
		r.Expect(err).To(BeAssignableToTypeOf(sdk.AlreadyExistsError{}))
		r.Expect(r.server.Ledger().Sandboxes).To(HaveLen(1))

		r.Expect(sb.Terminate(r.ctx, &sdk.SandboxTerminateParams{Wait: true})).To(Equal(137))
		r.Expect(r.create(params).SandboxID).NotTo(Equal(sb.SandboxID))
	})
}

func TestCreatesAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		faults modal.Faults
		params sdk.SandboxCreateParams
		code   codes.Code
	}{
		"for an unknown GPU":  {params: sdk.SandboxCreateParams{GPU: "V100"}, code: codes.InvalidArgument},
		"for too many GPUs":   {params: sdk.SandboxCreateParams{GPU: "A10:8"}, code: codes.InvalidArgument},
		"for over a day":      {params: sdk.SandboxCreateParams{Timeout: 25 * time.Hour}, code: codes.InvalidArgument},
		"at a billing limit":  {faults: modal.Faults{BillingLimit: true}, code: codes.ResourceExhausted},
		"during an outage":    {faults: modal.Faults{Outage: true}, code: codes.Unavailable},
		"by a plain throttle": {faults: modal.Faults{Throttle: map[string]int{"SandboxCreateV2": 1}, NoRetryPolicy: true}, code: codes.ResourceExhausted},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.server.SetFaults(c.faults)
			_, err := r.try(c.params)
			r.Expect(status.Code(err)).To(Equal(c.code))
			r.Expect(r.server.Ledger().Sandboxes).To(BeEmpty())
		})
	}
}

func TestTheSDKWaitsOutAThrottle(t *testing.T) {
	r := newRig(t)
	r.server.SetFaults(modal.Faults{Throttle: map[string]int{"SandboxCreateV2": 5}})
	r.create(sdk.SandboxCreateParams{})
	r.Expect(r.server.Ledger().Throttled).To(Equal(5))
}

func TestGivingUpOnAQueuedSandboxTerminatesIt(t *testing.T) {
	r := newRig(t)
	r.server.SetFaults(modal.Faults{Queued: []string{"H100"}})
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	go func() { _, _ = r.client.Sandboxes.Create(ctx, r.app, r.image, &sdk.SandboxCreateParams{GPU: "h100"}) }()
	r.Eventually(r.server.Ledger).Should(HaveField("Calls", HaveKey("SandboxGetTaskId")))
	cancel()
	r.Eventually(r.server.Ledger).Should(HaveField("Sandboxes", ConsistOf(And(HaveField("Status", modal.Terminated), HaveField("Started", BeZero())))))
}

func TestEndingsReadAsTheSDKReportsThem(t *testing.T) {
	r := newRig(t)
	for how, code := range map[modal.Status]int{modal.Preempted: 137, modal.InternalFailure: 0} {
		sb := r.create(sdk.SandboxCreateParams{GPU: "T4", Command: shell("sleep 600")})
		r.Expect(r.server.End(sb.SandboxID, how)).To(Succeed())
		r.Expect(sb.Wait(r.ctx, nil)).To(Equal(code))
	}
	r.server.SetFaults(modal.Faults{MaxLifetime: 100 * time.Millisecond})
	r.Expect(r.create(sdk.SandboxCreateParams{Command: shell("sleep 600")}).Wait(r.ctx, nil)).To(Equal(124))
}

func TestAConnectTokenOpensItsPort(t *testing.T) {
	r := newRig(t)
	sb := r.create(sdk.SandboxCreateParams{Command: shell("sleep 600")})
	r.run(sb, "echo welcome >/tmp/index.html; httpd -p 9000 -h /tmp")
	access, err := sb.CreateConnectToken(r.ctx, &sdk.SandboxCreateConnectTokenParams{Port: 9000})
	r.Expect(err).NotTo(HaveOccurred())
	get := func(token string) (*http.Response, error) {
		req, err := http.NewRequestWithContext(r.ctx, http.MethodGet, access.URL, nil)
		r.Expect(err).NotTo(HaveOccurred())
		req.Header.Set("Authorization", "Bearer "+token)
		return r.server.HTTPClient().Do(req)
	}
	r.Expect(get(access.Token)).To(HaveHTTPBody("welcome\n"))          //nolint:bodyclose // The matcher closes it.
	r.Expect(get("wrong")).To(HaveHTTPStatus(http.StatusUnauthorized)) //nolint:bodyclose // It ends with the server.
}
