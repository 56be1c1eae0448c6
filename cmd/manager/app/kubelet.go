package app

import (
	"net"
	"strconv"

	"github.com/nebula/nebula/internal/kubeletapi"
)

func (l *leader) addKubeletAPI(certificate *kubeletapi.Certificate) error {
	return l.mgr.Add(&kubeletapi.Server{
		Addr: net.JoinHostPort(l.BindHost, strconv.Itoa(l.KubeletPort)), Auth: l.KubeletAuth, Client: l.live, Archive: l.archive,
		Backend: l.backend, Log: l.mgr.GetLogger().WithName("kubelet"), Certificate: certificate,
	})
}
