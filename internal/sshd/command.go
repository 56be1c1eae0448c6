// Package sshd is an SSH server for one connection, on the standard streams of a command in a Sandbox.
// It listens on no port, and is whichever user the container runs as.
package sshd

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"time"

	"github.com/nebula/nebula/internal/terminal"
)

// Greeting is the server's first output. It then reads a Config as one line of JSON, and after that speaks SSH.
const Greeting = "nebula-sshd\n"

// Config says who is who in one connection.
type Config struct {
	// HostKey is the seed of an Ed25519 key.
	HostKey []byte `json:"hostKey"`
	// Keys may log in. Each is a line of authorized_keys.
	Keys []string `json:"keys"`
}

// Main runs the command line args, which starts with the program's path. Given a Digest, it only checks that it has arrived whole.
func Main(args []string) error {
	if len(args) > 1 {
		digest, err := Digest(args[0])
		if err == nil && digest != args[1] {
			err = errors.New("the program was damaged on its way")
		}
		return err
	}
	if _, err := io.WriteString(os.Stdout, Greeting); err != nil {
		return err
	}
	input, config := bufio.NewReader(os.Stdin), Config{}
	line, err := input.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &config)
	}
	if err != nil {
		return fmt.Errorf("reading the keys: %w", err)
	}
	terminal.RestoreSignals()
	if err := logIn(); err != nil {
		return err
	}
	return serve(stdio{input, os.Stdout}, config)
}

// Digest returns the SHA-256 of a file, in hexadecimal.
func Digest(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// logIn adds to the container's environment what programs expect of a login. Every session inherits it.
func logIn() error {
	shell := "/bin/sh"
	for _, name := range []string{os.Getenv("SHELL"), "bash"} {
		if path, err := exec.LookPath(name); err == nil {
			shell = path
			break
		}
	}
	err := errors.Join(os.Setenv("SHELL", shell), os.Setenv("SSH_CONNECTION", "127.0.0.1 0 127.0.0.1 22"))
	if me, unknown := user.Current(); unknown == nil && os.Getenv("USER") == "" {
		err = errors.Join(err, os.Setenv("USER", me.Username), os.Setenv("LOGNAME", me.Username))
	}
	// With no home, sessions begin in the container's working directory.
	_ = os.Chdir(os.Getenv("HOME"))
	return err
}

// stdio is the standard streams as a net.Conn.
type stdio struct {
	io.Reader
	io.Writer
}

func (stdio) Close() error                     { return os.Stdout.Close() }
func (stdio) LocalAddr() net.Addr              { return &net.UnixAddr{Name: "stdout"} }
func (stdio) RemoteAddr() net.Addr             { return &net.UnixAddr{Name: "stdin"} }
func (stdio) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (stdio) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (stdio) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
