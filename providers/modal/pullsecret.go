package modal

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/distribution/reference"
)

// login is a registry's user name and password. The zero value is anonymous.
type login struct {
	Username string `json:"username"`
	Password string `json:"password"`
}

// findLogin returns the entry of a .dockerconfigjson that a kubelet would try first for an image.
func findLogin(dockerConfig []byte, image reference.Named) (login, error) {
	if len(dockerConfig) == 0 {
		return login{}, nil
	}
	var config struct {
		Auths map[string]struct {
			login
			Auth string `json:"auth"`
		} `json:"auths"`
	}
	// The decoder's error could quote the Secret.
	if json.Unmarshal(dockerConfig, &config) != nil {
		return login{}, invalid("imagePullSecrets are malformed; make them with kubectl create secret docker-registry")
	}
	// In reverse order, a longer path comes before its prefix and a name before a wildcard.
	keys := slices.SortedFunc(maps.Keys(config.Auths), func(a, b string) int {
		return cmp.Or(strings.Compare(loginScope(b), loginScope(a)), strings.Compare(a, b))
	})
	for _, key := range keys {
		if !covers(loginScope(key), image) {
			continue
		}
		entry := config.Auths[key]
		if entry.Auth == "" {
			return entry.login, nil
		}
		pair, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(entry.Auth), "="))
		username, password, ok := strings.Cut(strings.TrimRight(string(pair), "\r\n"), ":")
		if err != nil || !ok || !utf8.Valid(pair) {
			return login{}, invalid("in imagePullSecrets, the auth for %s is not user:password in base64", reference.Domain(image))
		}
		return login{Username: username, Password: password}, nil
	}
	return login{}, nil
}

// loginScope reduces a key such as https://index.docker.io/v1/ to a host and a path.
func loginScope(key string) string {
	key = strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(key), "https://"), "http://")
	host, prefix, _ := strings.Cut(strings.TrimSuffix(key, "/")+"/", "/")
	if host == "index.docker.io" || host == dockerHubAPI {
		host = dockerHub
	}
	return host + "/" + strings.TrimPrefix(strings.TrimPrefix(prefix, "v1/"), "v2/")
}

func covers(scope string, image reference.Named) bool {
	host, prefix, _ := strings.Cut(scope, "/")
	// A wildcard stands for one part of a host name, and never for the port.
	parts := strings.NewReplacer(".", "/", ":", "/:")
	matched, _ := path.Match(parts.Replace(host), parts.Replace(strings.ToLower(reference.Domain(image))))
	return matched && strings.HasPrefix(reference.Path(image)+"/", prefix)
}
