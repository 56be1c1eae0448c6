// Package sshgate is the manager's side of SSH: it puts Nebula's SSH server into a Sandbox, and runs it for each connection.
package sshgate
