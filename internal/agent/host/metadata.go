package host

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/internal/pause"
)

// ReasonSpotInterruption is the reason of the notice that EC2 gives a Spot instance.
const ReasonSpotInterruption = "SpotInterruption"

const (
	// pollInterval is how much of the two minutes' notice can be lost.
	pollInterval = 2 * time.Second
	pollTimeout  = 3 * time.Second
	noticePeriod = 2 * time.Minute
	maxAnswer    = 4 << 10
)

// Metadata is the addresses of EC2's instance metadata service. The agent uses the first.
type Metadata []netip.AddrPort

// MetadataAt returns the service at an endpoint such as http://127.0.0.1:1338, or EC2's own if that is empty.
func MetadataAt(endpoint string) (Metadata, error) {
	if endpoint = strings.TrimSpace(endpoint); endpoint == "" {
		return Metadata{netip.MustParseAddrPort("169.254.169.254:80"), netip.MustParseAddrPort("[fd00:ec2::254]:80")}, nil
	}
	authority := strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(endpoint), "http://"), "/")
	for _, candidate := range []string{authority, authority + ":80"} {
		if address, err := netip.ParseAddrPort(candidate); err == nil {
			return Metadata{address}, nil
		}
	}
	return nil, fmt.Errorf("the metadata endpoint %q cannot be guarded; write it as http://IP:PORT", endpoint)
}

// awaitNotice returns the Spot interruption notice, or false if ctx ends first.
func (m Metadata) awaitNotice(ctx context.Context) (wire.Notice, bool) {
	// This transport, unlike the default one, takes no proxy from the environment.
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: pollTimeout}
	var token string
	for ok := true; ok; ok = pause.For(ctx, pollInterval) {
		if token == "" {
			code, body := m.ask(ctx, client, http.MethodPut, "api/token", "X-aws-ec2-metadata-token-ttl-seconds", "21600")
			if code != http.StatusOK {
				continue
			}
			token = strings.TrimSpace(string(body))
		}
		switch code, body := m.ask(ctx, client, http.MethodGet, "meta-data/spot/instance-action", "X-aws-ec2-metadata-token", token); code {
		case http.StatusOK:
			return parseNotice(body, time.Now()), true
		case http.StatusNotFound:
		default:
			token = ""
		}
	}
	return wire.Notice{}, false
}

// ask returns the status code and the body. The code is zero if there was no answer.
func (m Metadata) ask(ctx context.Context, client *http.Client, method, path, header, value string) (int, []byte) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+m[0].String()+"/latest/"+path, nil)
	if err != nil {
		return 0, nil
	}
	request.Header.Set(header, value)
	response, err := client.Do(request)
	if err != nil {
		return 0, nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return 0, nil
	}
	return response.StatusCode, body
}

// parseNotice believes a notice even if it cannot read it: EC2 serves none until it wants the instance.
func parseNotice(body []byte, now time.Time) wire.Notice {
	var action struct {
		Time time.Time `json:"time"`
	}
	if json.Unmarshal(body, &action) != nil || action.Time.IsZero() {
		action.Time = now.Add(noticePeriod)
	}
	deadline := action.Time.UTC()
	return wire.Notice{
		Reason: ReasonSpotInterruption, Deadline: deadline,
		Message: "EC2 takes this Spot instance back at " + deadline.Format(time.RFC3339),
	}
}
