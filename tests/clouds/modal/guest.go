package modal

import (
	"io"
	"time"
)

// Guest is a sandbox's inside, simulated in the server's own process. Thousands cost less than a few containers.
type Guest interface {
	// Exec stands in for every command. It returns when its input ends, or the sandbox does.
	Exec(stdin io.Reader, stdout io.Writer)
	// Stop is called before the sandbox is recorded as ended.
	Stop() error
}

// runGuest is run for a sandbox that has no processes.
func (s *Server) runGuest(sb *sandbox, lifetime time.Duration) ending {
	s.mu.Lock()
	sb.Started = time.Now()
	record := sb.Sandbox
	s.mu.Unlock()
	sb.guest = s.options.Boot(record)
	close(sb.scheduled)
	await(sb.ctx, nil, lifetime)
	if err := sb.guest.Stop(); err != nil {
		return ending{status: InternalFailure, message: err.Error()}
	}
	return ending{status: Timeout} // unless something else stopped it first
}

func (p *process) simulate(guest Guest) {
	stdin, feed := io.Pipe()
	go func() {
		p.stdin.copyTo(feed)
		_ = feed.Close()
	}()
	go func() {
		guest.Exec(stdin, p.stdout)
		_ = stdin.Close()
		for _, s := range []*stream{p.stdin, p.stdout, p.stderr} {
			s.close()
		}
		close(p.exited)
	}()
}
