package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

// maxKeyFile is more than the most keys that a Sandbox takes.
const maxKeyFile = 256 << 10

func (f *sandboxFlags) readKeys() error {
	for _, path := range f.keyFiles {
		file, err := os.Open(path)
		if err != nil {
			return fmt.Errorf("--ssh-key: %w", err)
		}
		data, err := io.ReadAll(io.LimitReader(file, maxKeyFile))
		if err = errors.Join(err, file.Close()); err != nil {
			return fmt.Errorf("--ssh-key: %w", err)
		}
		keys, err := parseKeys(data)
		if err != nil {
			return fmt.Errorf("--ssh-key %s is not a file of public keys: %w", path, err)
		}
		f.keys = append(f.keys, keys...)
	}
	return nil
}

// parseKeys never quotes the file, which may be a private key.
func parseKeys(data []byte) (keys []v1alpha1.SSHKey, _ error) {
	const givePublic = "give the one whose name ends in .pub"
	// A provider's settings have the same trouble with UTF-16 and line endings.
	text := providers.PlainText(data)
	switch {
	case len(data) >= maxKeyFile:
		return nil, errors.New("it is too large; " + givePublic)
	case strings.Contains(text, "PRIVATE KEY"), strings.Contains(text, "PuTTY-User-Key-File"):
		return nil, errors.New("it is a private key; " + givePublic)
	case strings.Contains(text, "BEGIN SSH2 PUBLIC KEY"):
		return nil, errors.New("it is in PuTTY's format; convert it with ssh-keygen -i -f FILE")
	}
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		// Files that were joined with cat have a byte order mark at the start of each.
		if line = strings.Trim(line, "\ufeff \t"); line == "" || line[0] == '#' {
			continue
		}
		switch _, _, options, _, err := ssh.ParseAuthorizedKey([]byte(line)); {
		case err != nil:
			return nil, fmt.Errorf("key %d is not whole; write each on one line, as in ~/.ssh/id_ed25519.pub", len(keys)+1)
		case len(options) > 0:
			return nil, fmt.Errorf("key %d has options or other words before its type, which a Sandbox would not enforce; remove them", len(keys)+1)
		}
		keys = append(keys, v1alpha1.SSHKey(line))
	}
	if len(keys) == 0 {
		return nil, errors.New("it has no key; " + givePublic)
	}
	return keys, nil
}
