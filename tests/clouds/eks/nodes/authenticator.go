package nodes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authentication "k8s.io/client-go/pkg/apis/clientauthentication/v1beta1"
	"sigs.k8s.io/yaml"
)

// recheck is how long a kubelet works after its role stops being admitted.
const recheck = 20 * time.Second

// authenticate answers a kubelet's credential plugin at /INSTANCE_ID?cluster=NAME.
func (c *Cloud) authenticate(w http.ResponseWriter, r *http.Request) {
	var pair keyPair
	n, err := c.node(strings.TrimPrefix(r.URL.Path, "/"))
	if err == nil {
		err = c.admits(r.Context(), r.URL.Query().Get("cluster"), n.RoleARN)
	}
	if err == nil {
		pair, err = n.certificate(r.Context())
	}
	if err != nil {
		log.Printf("EKS's authenticator refuses %s: %v", r.URL, err)
		http.Error(w, err.Error(), http.StatusUnauthorized)
		return
	}
	_ = json.NewEncoder(w).Encode(authentication.ExecCredential{
		TypeMeta: metav1.TypeMeta{APIVersion: authentication.SchemeGroupVersion.String(), Kind: "ExecCredential"},
		Status: &authentication.ExecCredentialStatus{
			ClientCertificateData: string(pair.certificate), ClientKeyData: string(pair.key), ExpirationTimestamp: &metav1.Time{Time: time.Now().Add(recheck)},
		},
	})
}

// admits says why a role may not be a node of a cluster, if it may not. An access entry overrides aws-auth.
func (c *Cloud) admits(ctx context.Context, clusterName, role string) error {
	client := eks.NewFromConfig(c.Config())
	described, err := client.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &clusterName})
	if err != nil {
		return err
	}
	mode := described.Cluster.AccessConfig.AuthenticationMode
	if mode == types.AuthenticationModeConfigMap {
		return c.awsAuthAdmits(ctx, role)
	}
	found, err := client.DescribeAccessEntry(ctx, &eks.DescribeAccessEntryInput{ClusterName: &clusterName, PrincipalArn: &role})
	if _, missing := errors.AsType[*types.ResourceNotFoundException](err); missing && mode != types.AuthenticationModeApi {
		return c.awsAuthAdmits(ctx, role)
	}
	if err == nil && aws.ToString(found.AccessEntry.Type) != "EC2_LINUX" {
		return fmt.Errorf("the access entry of %s is not of type EC2_LINUX", role)
	}
	return err
}

func (c *Cloud) awsAuthAdmits(ctx context.Context, role string) error {
	awsAuth, err := c.cluster.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "aws-auth", metav1.GetOptions{})
	if err != nil {
		return err
	}
	var mappings []struct {
		RoleARN, Username string
		Groups            []string
	}
	if err := yaml.Unmarshal([]byte(awsAuth.Data["mapRoles"]), &mappings); err != nil {
		return fmt.Errorf("reading aws-auth: %w", err)
	}
	// The authenticator never sees a role's path.
	account, _, _ := strings.Cut(role, "/")
	role = account + "/" + role[strings.LastIndex(role, "/")+1:]
	for _, m := range mappings {
		if m.RoleARN == role && m.Username == "system:node:{{EC2PrivateDNSName}}" && slices.Contains(m.Groups, "system:nodes") {
			return nil
		}
	}
	return fmt.Errorf("aws-auth does not map %s to a node", role)
}
