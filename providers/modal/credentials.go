package modal

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/nebula/nebula/providers"
)

const (
	maxFileSize  = 64 << 10
	maxTokenSize = 4 << 10
)

// profile is one table of a .modal.toml.
type profile struct {
	TokenID     string `toml:"token_id"`
	TokenSecret string `toml:"token_secret"`
	ServerURL   string `toml:"server_url"`
	Environment string `toml:"environment"`
	Active      bool   `toml:"active"`
}

func credentials(raw providers.Settings) (profile, error) {
	pair := profile{TokenID: raw.Text(SettingTokenID), TokenSecret: raw.Text(SettingTokenSecret)}
	hasFile := raw.Text(SettingCredentialsFile) != ""
	switch {
	case !hasFile && pair == profile{}:
		return pair, providers.ErrNotConfigured
	case !hasFile:
		return pair, cmp.Or(checkToken(SettingTokenID, pair.TokenID), checkToken(SettingTokenSecret, pair.TokenSecret))
	case pair != profile{}:
		return pair, fmt.Errorf("both %s and a token pair are set; remove one", SettingCredentialsFile)
	}
	chosen, err := parseProfile(raw.Text(SettingCredentialsFile), raw.Text(SettingProfile))
	if err != nil {
		return chosen, fmt.Errorf("%s: %w", SettingCredentialsFile, err)
	}
	return chosen, nil
}

func parseProfile(file, name string) (profile, error) {
	if len(file) > maxFileSize {
		return profile{}, errors.New("the file is larger than 64 KiB")
	}
	var profiles map[string]profile
	if err := toml.Unmarshal([]byte(file), &profiles); err != nil {
		// The decoder's own words may quote a token.
		where := ""
		if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := decodeErr.Position()
			where = fmt.Sprintf(" at line %d", line)
		}
		return profile{}, fmt.Errorf(`malformed%s; a .modal.toml has one [profile] table each, with token_id = "..." and token_secret = "..."`, where)
	}
	name, err := chooseProfile(profiles, name)
	if err != nil {
		return profile{}, err
	}
	p := profiles[name]
	for _, field := range []*string{&p.TokenID, &p.TokenSecret, &p.ServerURL, &p.Environment} {
		*field = strings.TrimSpace(*field)
	}
	if err := cmp.Or(checkToken("token_id", p.TokenID), checkToken("token_secret", p.TokenSecret)); err != nil {
		return profile{}, fmt.Errorf("profile %q: %w", name, err)
	}
	return p, nil
}

// chooseProfile takes the named profile, else the active one, else the only one, else "default".
func chooseProfile(profiles map[string]profile, want string) (string, error) {
	names := slices.Sorted(maps.Keys(profiles))
	if len(names) == 0 {
		return "", errors.New("the file has no profile; make one with modal token new")
	}
	matching := func(match func(string) bool) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !match(name) })
	}
	list := strings.Join(names, ", ")
	if want != "" {
		if slices.Contains(names, want) {
			return want, nil
		}
		if alike := matching(func(name string) bool { return strings.EqualFold(name, want) }); len(alike) == 1 {
			return alike[0], nil
		}
		return "", fmt.Errorf("there is no profile %q; the file has %s", want, list)
	}
	switch active := matching(func(name string) bool { return profiles[name].Active }); {
	case len(active) == 1:
		return active[0], nil
	case len(names) == 1:
		return names[0], nil
	case len(active) == 0 && slices.Contains(names, "default"):
		return "default", nil
	}
	return "", fmt.Errorf("no single profile is active; set %s to one of %s", SettingProfile, list)
}

// checkToken admits what can travel in a header.
func checkToken(key, token string) error {
	switch {
	case token == "":
		return fmt.Errorf("%s is missing or empty", key)
	case len(token) > maxTokenSize || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return fmt.Errorf("%s must be one word of ASCII, at most 4 KiB long", key)
	}
	return nil
}
