package app

import (
	"context"
	"net"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/kubeletapi"
	"github.com/nebula/nebula/internal/scrape"
	"github.com/nebula/nebula/internal/sshgate"
)

func (l *leader) addKubeletAPI(certificate *kubeletapi.Certificate) error {
	log := l.mgr.GetLogger().WithName("kubelet")
	// Not l.backend: a scrape is no session, and must not keep an idle Sandbox awake.
	locator := claims.Locator{Reader: l.cached, Registry: l.registry, InstallID: l.installID}
	meters := map[string]kubeletapi.Meter{}
	for _, provider := range l.registry.Names() {
		meters[v1alpha1.VirtualNodeName(provider)] = &scrape.Node{
			Pods:   func(ctx context.Context) ([]*corev1.Pod, error) { return l.runningOn(ctx, provider) },
			Locate: locator.Locate, Log: log,
		}
	}
	return l.mgr.Add(&kubeletapi.Server{
		Addr: net.JoinHostPort(l.BindHost, strconv.Itoa(l.KubeletPort)), Auth: l.KubeletAuth, Client: l.live, Archive: l.archive,
		Backend: l.backend, Log: log, Certificate: certificate, Meters: meters,
		Dial: sshgate.New(l.live, sshgate.HostKeys{Reader: l.cached, Namespace: l.Namespace}, l.AgentDir).Dial,
	})
}

// runningOn returns the running Pods that have an instance on a provider.
func (l *leader) runningOn(ctx context.Context, provider string) ([]*corev1.Pod, error) {
	held, err := claims.ByProvider.List(ctx, l.cached, provider)
	if err != nil {
		return nil, err
	}
	var running []*corev1.Pod
	for i := range held {
		pod, err := l.pods.Get(ctx, claims.PodKey(&held[i]))
		if err != nil {
			return nil, err
		}
		if pod != nil && pod.UID == held[i].Spec.PodRef.UID && pod.Status.Phase == corev1.PodRunning {
			running = append(running, pod)
		}
	}
	return running, nil
}
