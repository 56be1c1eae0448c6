package aws

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/nebula/nebula/providers"
)

const (
	defaultRegion = "us-east-1"
	// roleTimeout is how long to wait for instance metadata, which off EC2 never answers.
	roleTimeout  = 2 * time.Second
	dialTimeout  = 5 * time.Second
	maxTokenSize = 8 << 10
)

// roleToken is where the chart mounts a service-account token for STS.
var roleToken = stscreds.IdentityTokenFile("/var/run/secrets/nebula/aws/token")

// login is how the provider signs in. The config's region is where it asks about the account as a whole.
type login struct {
	config sdk.Config
	// instanceRole means that nothing names any credentials, so that there may be none.
	instanceRole bool
}

// newLogin takes credentials from the Secret if it has any, and only otherwise from the process.
func newLogin(raw providers.Settings, s settings) (login, error) {
	l := login{config: sdk.Config{
		Region:     cmp.Or(raw.Text("AWS_REGION"), raw.Text("AWS_DEFAULT_REGION")),
		HTTPClient: newHTTPClient(),
		Retryer: func() sdk.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) { o.MaxBackoff, o.RateLimiter = time.Second, ratelimit.None })
		},
	}}
	if endpoint := cmp.Or(s.endpoint, os.Getenv("AWS_ENDPOINT_URL")); endpoint != "" {
		l.config.BaseEndpoint = &endpoint
	}
	if len(s.regions) > 0 {
		l.config.Region = s.regions[0]
	}

	keys := sdk.Credentials{
		AccessKeyID: raw.Text(SettingAccessKeyID), SecretAccessKey: raw.Text(SettingSecretAccessKey), SessionToken: raw.Text(SettingSessionToken),
	}
	hasKeys, file := keys.AccessKeyID+keys.SecretAccessKey != "", raw.Text(SettingCredentialsFile)
	var err error
	switch {
	case hasKeys && file != "":
		err = fmt.Errorf("both %s and a key pair are set; remove one", SettingCredentialsFile)
	case hasKeys:
		l.config.Region = cmp.Or(l.config.Region, defaultRegion)
		l.config.Credentials, err = staticCredentials(keys)
	case file != "":
		if err = l.useFile(file, raw.Text(SettingProfile)); err != nil {
			err = fmt.Errorf("%s: %w", SettingCredentialsFile, err)
		}
	case raw.Text(providers.SettingExistingSecret) != "":
		err = fmt.Errorf("the existing Secret needs the keys %s and %s, or %s", SettingAccessKeyID, SettingSecretAccessKey, SettingCredentialsFile)
	default:
		err = l.useDefaultChain(raw.Enabled(), raw.Text(SettingRoleARN))
	}
	if err == nil && !regionName.MatchString(l.config.Region) {
		err = fmt.Errorf("the credentials' region must be a name such as %s; correct it, or set %s", defaultRegion, SettingRegions)
	}
	return l, err
}

func newHTTPClient() *awshttp.BuildableClient {
	return awshttp.NewBuildableClient().WithTimeout(time.Minute).WithDialerOptions(func(d *net.Dialer) { d.Timeout = dialTimeout })
}

// staticCredentials admits what can travel in a header.
func staticCredentials(keys sdk.Credentials) (sdk.CredentialsProvider, error) {
	for _, field := range []struct{ key, value string }{
		{SettingAccessKeyID, keys.AccessKeyID}, {SettingSecretAccessKey, keys.SecretAccessKey}, {SettingSessionToken, keys.SessionToken},
	} {
		if field.value == "" && field.key != SettingSessionToken {
			return nil, fmt.Errorf("%s is missing or empty", field.key)
		}
		if len(field.value) > maxTokenSize || strings.ContainsFunc(field.value, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return nil, fmt.Errorf("%s must be one word of ASCII, at most 8 KiB long", field.key)
		}
	}
	return credentials.StaticCredentialsProvider{Value: keys}, nil
}

func (l *login) useFile(file, want string) error {
	all, err := parseProfiles(file)
	if err != nil {
		return err
	}
	name, err := all.choose(want)
	if err != nil {
		return err
	}
	l.config.Region = cmp.Or(l.config.Region, all[name]["region"], defaultRegion)
	l.config.Credentials, err = l.follow(all, name, nil)
	return err
}

// follow returns a profile's credentials: its own keys, or a role assumed with those of its source_profile.
func (l *login) follow(all profiles, name string, visited []string) (sdk.CredentialsProvider, error) {
	p := all[name]
	for _, key := range localKeys {
		if p[key] != "" {
			return nil, fmt.Errorf("profile %q has %s, which cannot be used from a Secret; give it keys, or give the manager a role", name, key)
		}
	}
	source, again := p["source_profile"], slices.Contains(visited, name)
	// A profile may be its own source, and then it has keys.
	if p["role_arn"] == "" || again {
		keys, err := staticCredentials(sdk.Credentials{
			AccessKeyID: p["aws_access_key_id"], SecretAccessKey: p["aws_secret_access_key"], SessionToken: p["aws_session_token"],
		})
		if err != nil {
			return nil, fmt.Errorf("profile %q: %w", name, err)
		}
		return keys, nil
	}
	if all[source] == nil {
		return nil, fmt.Errorf("profile %q has role_arn, so its source_profile must name a profile of the same file", name)
	}
	caller := l.config
	var err error
	if caller.Credentials, err = l.follow(all, source, append(visited, name)); err != nil {
		return nil, err
	}
	return sdk.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(caller), p["role_arn"], func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = cmp.Or(p["role_session_name"], "nebula")
		if id := p["external_id"]; id != "" {
			o.ExternalID = &id
		}
	})), nil
}

// useDefaultChain uses the instance role only when AWS was turned on: every node on EC2 has one,
// which was seldom meant for Nebula.
func (l *login) useDefaultChain(enabled bool, roleARN string) error {
	l.instanceRole = !slices.ContainsFunc([]string{
		SettingAccessKeyID, "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
	}, func(name string) bool { return os.Getenv(name) != "" })
	l.config.Region = cmp.Or(l.config.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), defaultRegion)
	if l.instanceRole && roleARN != "" {
		// An upgrade has dropped the ServiceAccount's annotation, so EKS no longer sets the variables.
		l.instanceRole = false
		l.config.Credentials = sdk.NewCredentialsCache(stscreds.NewWebIdentityRoleProvider(sts.NewFromConfig(l.config), roleARN, roleToken))
		return nil
	}
	if l.instanceRole && (!enabled || strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true")) {
		return providers.ErrNotConfigured
	}
	chain, err := config.LoadDefaultConfig(context.Background(),
		config.WithRegion(l.config.Region), config.WithBaseEndpoint(sdk.ToString(l.config.BaseEndpoint)),
		config.WithSharedConfigFiles([]string{}), config.WithSharedCredentialsFiles([]string{}))
	if err != nil {
		return fmt.Errorf("reading the manager's AWS_* variables: %w", err)
	}
	l.config.Credentials = chain.Credentials
	return nil
}

// check fails quickly if the instance role was the last hope, and there is none. It does not return
// ErrNotConfigured, or a moment's silence from instance metadata would retire the account.
func (l *login) check(ctx context.Context) error {
	if !l.instanceRole {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, roleTimeout)
	defer cancel()
	if _, err := l.config.Credentials.Retrieve(ctx); err != nil {
		return fmt.Errorf("%w: none were given, and the node offers its Pods no instance role; check its metadata hop limit", providers.ErrCredentials)
	}
	return nil
}
