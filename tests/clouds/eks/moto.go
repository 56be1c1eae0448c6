package eks

import (
	"bufio"
	"bytes"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

//go:embed gaps/*.py gaps/*.json
var gaps embed.FS

// moto is a moto_server that has loaded the files in gaps.
type moto struct {
	url     string
	process *exec.Cmd
	client  http.Client
}

// reply is a whole HTTP response.
type reply struct {
	status int
	header http.Header
	body   []byte
}

func startMoto(ctx context.Context) (*moto, error) {
	m := &moto{client: http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	if err := m.start(ctx); err != nil {
		m.stop()
		return nil, fmt.Errorf("starting moto: %w", err)
	}
	return m, nil
}

func (m *moto) start(ctx context.Context) error {
	temporary, err := os.MkdirTemp("", "nebula-moto-")
	if err != nil {
		return err
	}
	// moto has read the files by the time that it listens.
	defer os.RemoveAll(temporary)
	if err := os.CopyFS(temporary, gaps); err != nil {
		return err
	}
	dir := filepath.Join(temporary, "gaps")
	cmd := exec.Command("moto_server", "--host", "127.0.0.1", "--port", "0")
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "PYTHONPATH=" + dir, "AWS_EC2_METADATA_DISABLED=true",
		"MOTO_AMIS_PATH=" + filepath.Join(dir, "images.json"), "MOTO_IAM_LOAD_MANAGED_POLICIES=true",
	}
	// moto ends when this pipe closes, so it never outlives this process.
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	output, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%w; put the folder that scripts/tools moto_server prints on PATH", err)
	}
	m.process = cmd
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()

	address := regexp.MustCompile(`Running on (http://127\.0\.0\.1:\d+)`)
	var said strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if match := address.FindStringSubmatch(lines.Text()); match != nil {
			m.url = match[1]
			go io.Copy(io.Discard, output) //nolint:errcheck // It ends when moto does.
			return nil
		}
		fmt.Fprintln(&said, lines.Text())
	}
	return errors.Join(ctx.Err(), fmt.Errorf("it ended, saying: %s", said.String()))
}

func (m *moto) stop() {
	if m.process != nil {
		_ = m.process.Process.Kill()
		_ = m.process.Wait() // It was killed.
	}
}

// send returns moto's answer to a request. If moto crashes on it, the error has Python's traceback.
func (m *moto) send(ctx context.Context, method, uri string, header http.Header, body []byte) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, m.url+uri, bytes.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	request.Header = header.Clone()
	response, err := m.client.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err == nil && response.StatusCode == http.StatusInternalServerError {
		err = fmt.Errorf("moto crashed: %s", body)
	}
	return reply{response.StatusCode, response.Header, body}, err
}

// control calls a command of gaps/control.py.
func (m *moto) control(ctx context.Context, result any, command string, arguments ...any) error {
	body, err := json.Marshal(append([]any{}, arguments...))
	if err != nil {
		return err
	}
	answer, err := m.send(ctx, http.MethodPost, "/stand-in/"+command, http.Header{"Content-Type": {"application/json"}}, body)
	if err != nil || result == nil {
		return err
	}
	return json.Unmarshal(answer.body, result)
}
