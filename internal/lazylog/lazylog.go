// Package lazylog encodes a logger's values only when it writes. Every reconcile gets a logger of its own, and few use it.
package lazylog

import (
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	ctrlzap "sigs.k8s.io/controller-runtime/pkg/log/zap"
)

// Option makes a logger lazy, and all that are derived from it. zap's own WithLazy lasts for one derivation.
func Option(o *ctrlzap.Options) {
	o.ZapOpts = append(o.ZapOpts, zap.WrapCore(func(inner zapcore.Core) zapcore.Core { return core{Core: inner} }))
}

type core struct {
	zapcore.Core
	pending []zapcore.Field
}

func (c core) With(fields []zapcore.Field) zapcore.Core {
	return core{Core: c.Core, pending: slices.Concat(c.pending, fields)}
}

func (c core) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return c.Core.With(c.pending).Check(entry, checked)
}
