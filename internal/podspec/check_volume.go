package podspec

import (
	"path"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

const (
	noStorage = "a provider cannot reach this cluster's storage; use a Disk, or an emptyDir and fetch the data"
	noOwners  = "mounted files cannot be given an owner; use securityContext.fsGroup"
)

func (c *checker) volume(path *field.Path, v *corev1.Volume) {
	switch {
	case v.EmptyDir != nil:
		path, medium := path.Child("emptyDir"), v.EmptyDir.Medium
		c.useIf(medium == corev1.StorageMediumMemory, path.Child("medium"), providers.FeatureMemoryVolumes)
		c.refuseIf(medium != corev1.StorageMediumMemory && medium != corev1.StorageMediumDefault, path.Child("medium"),
			"providers offer only disk and Memory")
		c.warnIf(v.EmptyDir.Mode != nil, path.Child("mode"), behindFeature)
	case v.HostPath != nil:
		c.useIf(true, path.Child("hostPath"), providers.FeatureHostAccess)
	case v.Image != nil:
		c.useIf(true, path.Child("image"), providers.FeatureImageVolumes)
	case v.CSI != nil && v.CSI.Driver == v1alpha1.ModalVolumeDriver:
		c.modalVolume(path.Child("csi"), v.CSI)
	case v.CSI != nil && v.CSI.Driver == v1alpha1.DiskDriver:
		c.disk(path.Child("csi"), v.CSI)
	case v.Secret != nil:
		c.refuseIf(v.Secret.DefaultUser != nil, path.Child("secret", "defaultUser"), noOwners)
		c.keyItems(path.Child("secret"), v.Secret.Items)
	case v.ConfigMap != nil:
		c.refuseIf(v.ConfigMap.DefaultUser != nil, path.Child("configMap", "defaultUser"), noOwners)
		c.keyItems(path.Child("configMap"), v.ConfigMap.Items)
	case v.DownwardAPI != nil:
		c.refuseIf(v.DownwardAPI.DefaultUser != nil, path.Child("downwardAPI", "defaultUser"), noOwners)
		c.downwardItems(path.Child("downwardAPI"), v.DownwardAPI.Items)
	case v.Projected != nil:
		c.refuseIf(v.Projected.DefaultUser != nil, path.Child("projected", "defaultUser"), noOwners)
		for i := range v.Projected.Sources {
			c.projection(path.Child("projected", "sources").Index(i), &v.Projected.Sources[i])
		}
	default:
		c.refuseIf(true, sourcePath(path, &v.VolumeSource), noStorage)
	}
}

// modalVolumeAround returns the mountPath of a Modal Volume that a mount of another kind lies in, or nothing.
// A Disk may turn out to be one.
func (c *checker) modalVolumeAround(container *corev1.Container, mount corev1.VolumeMount) string {
	onModal := map[string]bool{}
	for _, v := range c.policy.Volumes(c.pod) {
		onModal[v.Name] = v.CSI != nil && (v.CSI.Driver == v1alpha1.ModalVolumeDriver || v.CSI.Driver == v1alpha1.DiskDriver)
	}
	if modal, delivered := onModal[mount.Name]; modal || !delivered {
		return ""
	}
	for _, outer := range container.VolumeMounts {
		if onModal[outer.Name] && strings.HasPrefix(path.Join("/", mount.MountPath)+"/", path.Join("/", outer.MountPath)+"/") {
			return outer.MountPath
		}
	}
	return ""
}

func (c *checker) projection(path *field.Path, source *corev1.VolumeProjection) {
	switch {
	case source.Secret != nil:
		c.keyItems(path.Child("secret"), source.Secret.Items)
	case source.ConfigMap != nil:
		c.keyItems(path.Child("configMap"), source.ConfigMap.Items)
	case source.DownwardAPI != nil:
		c.downwardItems(path.Child("downwardAPI"), source.DownwardAPI.Items)
	case source.ServiceAccountToken != nil:
		c.refuseIf(!c.policy.ForwardServiceAccountTokens, path.Child("serviceAccountToken"), TokensStayHome)
		c.refuseIf(source.ServiceAccountToken.User != nil, path.Child("serviceAccountToken", "user"), noOwners)
	default:
		c.refuseIf(true, sourcePath(path, source), "only Secrets, ConfigMaps, the downward API and service-account tokens can be projected")
	}
}

func (c *checker) keyItems(path *field.Path, items []corev1.KeyToPath) {
	for i, item := range items {
		c.refuseIf(item.User != nil, path.Child("items").Index(i).Child("user"), noOwners)
	}
}

func (c *checker) downwardItems(path *field.Path, items []corev1.DownwardAPIVolumeFile) {
	for i, item := range items {
		path, ref := path.Child("items").Index(i), item.ResourceFieldRef
		c.refuseIf(item.User != nil, path.Child("user"), noOwners)
		c.warnIf(ref != nil && LimitUnset(Container(c.pod, ref.ContainerName), ref.Resource), path.Child("resourceFieldRef"),
			"the container sets no such limit, so the file holds the Pod's limit or the container's request, not the instance's size")
	}
}

// sourcePath descends to the member of a union that is set. One that is newer than this build's API
// decodes as none, and the path stays at the union.
func sourcePath[T corev1.VolumeSource | corev1.VolumeProjection | corev1.EnvVarSource](path *field.Path, union *T) *field.Path {
	for member, value := range reflect.ValueOf(union).Elem().Fields() {
		if !value.IsZero() {
			name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
			return path.Child(name)
		}
	}
	return path
}
