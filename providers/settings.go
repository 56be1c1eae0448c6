package providers

import (
	"bytes"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Keys that mean the same in every provider's settings.
const (
	// SettingEnabled retires the provider or region when it is "false".
	SettingEnabled = "enabled"
	// SettingExistingSecret names a Secret in the manager's namespace that holds the credentials.
	SettingExistingSecret = "existingSecret"
)

// Settings are the keys of a provider's Secrets, as stored.
type Settings map[string][]byte

// Text returns a key's value as PlainText does.
func (s Settings) Text(key string) string { return PlainText(s[key]) }

// PlainText returns a file as its author meant it, however it was saved: in UTF-8, with
// no byte order mark, no carriage returns and no surrounding space.
func PlainText(saved []byte) string {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), saved)
	if err != nil {
		text = saved
	}
	return string(bytes.TrimSpace(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))))
}

// Enabled reports whether the administrator explicitly turned the provider on.
func (s Settings) Enabled() bool { return strings.EqualFold(s.Text(SettingEnabled), "true") }

// Disabled reports whether the administrator explicitly turned the provider off.
func (s Settings) Disabled() bool { return strings.EqualFold(s.Text(SettingEnabled), "false") }
