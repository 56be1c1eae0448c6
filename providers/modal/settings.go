package modal

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/nebula/nebula/providers"
)

// The keys of the provider's Secrets.
const (
	SettingTokenID           = "MODAL_TOKEN_ID"
	SettingTokenSecret       = "MODAL_TOKEN_SECRET"
	SettingCredentialsFile   = "credentialsFile"
	SettingProfile           = "profile"
	SettingEndpoint          = "endpoint"
	SettingEnvironment       = "environment"
	SettingMaxLifetime       = "maxLifetime"
	SettingCreatesPerSecond  = "createsPerSecond"
	SettingPrices            = "prices"
	SettingTrustedRegistries = "trustedRegistries"
)

const (
	defaultEndpoint = "https://api.modal.com:443"
	// defaultCreateRate leaves room under the five a second that a workspace is said to get.
	defaultCreateRate = 4

	minLifetime = 10 * time.Second
	maxLifetime = 24 * time.Hour
)

type settings struct {
	profile
	lifetime          time.Duration
	createRate        float64
	prices            prices
	trustedRegistries []string
}

func parseSettings(raw providers.Settings) (settings, error) {
	s := settings{lifetime: maxLifetime, createRate: defaultCreateRate}
	var err error
	if s.profile, err = credentials(raw); err != nil {
		return s, err
	}
	// Secrets made for Modal's own tools use the names of its variables.
	s.Environment = cmp.Or(raw.Text(SettingEnvironment), raw.Text("MODAL_ENVIRONMENT"), s.Environment)
	s.ServerURL, err = parseEndpoint(cmp.Or(raw.Text(SettingEndpoint), raw.Text("MODAL_SERVER_URL"), s.ServerURL, defaultEndpoint))
	if err != nil {
		return s, err
	}
	if text := raw.Text(SettingMaxLifetime); text != "" {
		if s.lifetime, err = time.ParseDuration(text); err != nil || s.lifetime < minLifetime || s.lifetime > maxLifetime {
			return s, fmt.Errorf("%s must be a duration from 10s to 24h, not %q", SettingMaxLifetime, text)
		}
	}
	if text := raw.Text(SettingCreatesPerSecond); text != "" {
		if s.createRate, err = strconv.ParseFloat(text, 64); err != nil || !within(s.createRate, 0.1, 1000) {
			return s, fmt.Errorf("%s must be a number from 0.1 to 1000, not %q", SettingCreatesPerSecond, text)
		}
	}
	s.trustedRegistries = strings.Fields(strings.ToLower(strings.ReplaceAll(raw.Text(SettingTrustedRegistries), ",", " ")))
	for _, registry := range s.trustedRegistries {
		if u, err := url.Parse("//" + registry); err != nil || u.Host != registry {
			return s, fmt.Errorf("%s must list hosts such as registry.example.com:5000, with no scheme or path", SettingTrustedRegistries)
		}
	}
	if s.prices, err = parsePrices(raw.Text(SettingPrices)); err != nil {
		return s, fmt.Errorf("%s: %w", SettingPrices, err)
	}
	return s, nil
}

// within is false for NaN.
func within(value, low, high float64) bool { return value >= low && value <= high }

// parseEndpoint spells the address as the SDK needs it: with a port, and with nothing after that.
func parseEndpoint(text string) (string, error) {
	u, err := url.Parse(text)
	if err == nil && u.Hostname() != "" && u.User == nil && strings.Trim(u.Path, "/") == "" && u.RawQuery == "" {
		if port, ok := map[string]string{"http": "80", "https": "443"}[u.Scheme]; ok {
			return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port)), nil
		}
	}
	return "", fmt.Errorf("%s (or the profile's server_url) must be a URL such as %s, with no path", SettingEndpoint, defaultEndpoint)
}
