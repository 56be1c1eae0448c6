package aws

import (
	"context"

	sdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/nebula/nebula/providers"
)

// Connect signs in as the provider would with these settings, for package groups.
func Connect(ctx context.Context, raw providers.Settings) (sdk.Config, error) {
	settings, err := parseSettings(raw)
	if err != nil {
		return sdk.Config{}, err
	}
	login, err := newLogin(raw, settings)
	if err != nil {
		return sdk.Config{}, err
	}
	return login.config, login.check(ctx)
}

// Translate types an error of the SDK, and drops one whose code only says that there was nothing to do.
func Translate(err error, harmless ...string) error { return except(err, harmless...) }
