package sshd

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// loginGrace is OpenSSH's. It also bounds how long a key that has been removed can be used on a connection opened earlier.
const loginGrace = 2 * time.Minute

// connection is a client that has logged in.
type connection struct {
	*ssh.ServerConn
	// listeners are the client's remote forwards. Only answerRequests touches them.
	listeners map[endpoint]net.Listener
}

func serve(transport net.Conn, config Config) error {
	settings, err := serverConfig(config)
	if err != nil {
		return err
	}
	// Nothing else interrupts a read of standard input.
	overdue := time.AfterFunc(loginGrace, func() { os.Exit(1) })
	conn, channels, requests, err := ssh.NewServerConn(transport, settings)
	overdue.Stop()
	if err != nil {
		return err
	}
	c := &connection{ServerConn: conn, listeners: map[endpoint]net.Listener{}}
	go c.answerRequests(requests)

	var sessions sync.WaitGroup
	defer sessions.Wait()
	for channel := range channels {
		switch channel.ChannelType() {
		case "session":
			sessions.Go(func() { c.serveSession(channel) })
		case "direct-tcpip":
			go forwardToPort(channel)
		case "direct-streamlocal@openssh.com":
			go forwardToSocket(channel)
		default:
			_ = channel.Reject(ssh.UnknownChannelType, "not supported in a Sandbox")
		}
	}
	return nil
}

func serverConfig(config Config) (*ssh.ServerConfig, error) {
	if len(config.HostKey) != ed25519.SeedSize {
		return nil, errors.New("no host key was given")
	}
	hostKey, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(config.HostKey))
	if err != nil {
		return nil, err
	}

	listed, complaints := map[string]bool{}, ""
	for i, line := range config.Keys {
		// An option is a restriction that would not be enforced.
		if key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(strings.Trim(line, "\ufeff \t\r\n"))); err == nil && len(options) == 0 {
			listed[string(key.Marshal())] = true
		} else {
			complaints += fmt.Sprintf("nebula: sshKeys[%d] is not a whole public key, and is ignored\n", i)
		}
	}
	safe := ssh.SupportedAlgorithms()
	settings := &ssh.ServerConfig{
		Config:                  ssh.Config{KeyExchanges: safe.KeyExchanges, Ciphers: safe.Ciphers, MACs: safe.MACs},
		PublicKeyAuthAlgorithms: safe.PublicKeyAuths,
		ServerVersion:           "SSH-2.0-Nebula",
		// An agent offers all its keys in turn, and there is no password to guess.
		MaxAuthTries:   64,
		BannerCallback: func(ssh.ConnMetadata) string { return complaints },
		PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if !listed[string(key.Marshal())] {
				return nil, errors.New("the key is not in sshKeys")
			}
			return &ssh.Permissions{}, nil
		},
	}
	settings.AddHostKey(hostKey)
	return settings, nil
}
