package instancegroup

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/client-go/util/cert"
)

// survey looks up and repairs what the group stands on. A settled group has one part done each Resync, which
// takes at most three reads. With the two of Apply that makes five.
func (p *pass) survey(ctx context.Context) error {
	m, now := p.memo, p.Clock.Now()
	subject := fmt.Sprint(p.group.UID, p.group.Generation, p.group.Annotations)
	if m.subject == subject {
		before := m.inputs
		if !now.Before(m.turnDue) {
			turns := [][]func(context.Context) error{{p.readCluster, p.admit}, {p.ensureRole}, {p.resolve}}
			m.turn, m.turnDue = (m.turn+1)%len(turns), now.Add(p.Resync)
			m.hooksDue = m.hooksDue || m.turn == 0
			if err := inOrder(ctx, turns[m.turn]...); err != nil {
				return err
			}
		}
		if reflect.DeepEqual(before, m.inputs) {
			if m.inputs.Cluster.AccessEntries {
				return nil
			}
			return p.admit(ctx) // aws-auth costs AWS nothing
		}
	}
	m.forget()
	// The names come before the role, so that a mistake in them creates nothing.
	if err := inOrder(ctx, p.readCluster, p.commit, p.resolve, p.ensureRole, p.admit); err != nil {
		return err
	}
	m.subject, m.turnDue, m.hooksDue = subject, now.Add(p.Resync), true
	return nil
}

func inOrder(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) readCluster(ctx context.Context) (err error) {
	if p.memo.inputs.Cluster, err = p.cloud.Cluster(ctx); err == nil && signedByOthers(p.memo.inputs.Cluster.CA, p.ClusterCA) {
		return fmt.Errorf("clusterName: %s is not the cluster that Nebula runs in, so its nodes could not be drained; "+
			"create the InstanceGroup again with this cluster's name", p.group.ClusterName())
	}
	return err
}

func (p *pass) resolve(ctx context.Context) (err error) {
	p.memo.inputs.Resolved, err = p.cloud.Resolve(ctx, p.memo.inputs.Cluster)
	return err
}

func (p *pass) ensureRole(ctx context.Context) (err error) {
	p.memo.inputs.Role, err = p.cloud.EnsureRole(ctx)
	return err
}

// signedByOthers reports whether two bundles certainly belong to different clusters.
func signedByOthers(encoded string, ours []byte) bool {
	decoded, _ := base64.StdEncoding.DecodeString(encoded)
	theirs, _ := cert.ParseCertsPEM(decoded)
	own, _ := cert.ParseCertsPEM(ours)
	return len(theirs) > 0 && len(own) > 0 && !slices.ContainsFunc(theirs, func(a *x509.Certificate) bool {
		return slices.ContainsFunc(own, func(b *x509.Certificate) bool {
			return bytes.Equal(a.RawSubjectPublicKeyInfo, b.RawSubjectPublicKeyInfo)
		})
	})
}
