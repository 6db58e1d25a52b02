package node

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumeutil "k8s.io/kubernetes/pkg/volume/util"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/internal/sandbox/runtime"
)

// tokenSeconds outlasts any sandbox, so that no token needs renewing.
const tokenSeconds = 365 * 24 * 60 * 60

// volumes keeps a Pod's volumes in the sandbox's directory. No volume is ever a path of the user's.
type volumes struct {
	pod *pod

	// writing is held from the read of a source to the write, so that older content never replaces newer.
	writing sync.Mutex
	paths   sync.Map // From the name of a volume that has been written to where it is.
	tokens  sync.Map // By audience.
}

// writeVolumes makes the volumes that the container mounts, or brings them up to date.
func (c *container) writeVolumes(ctx context.Context) error {
	v := &c.pod.volumes
	v.writing.Lock()
	defer v.writing.Unlock()
	problems := []error{os.MkdirAll(c.pod.dir, 0o700)}
	for _, mount := range c.spec.VolumeMounts {
		if err := v.write(ctx, c, v.named(mount.Name)); err != nil {
			problems = append(problems, fmt.Errorf("mount volume %s: %w", mount.Name, err))
		}
	}
	return errors.Join(problems...)
}

// followVolumes keeps the files current. While a source is missing they stay as they are.
func (c *container) followVolumes(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.sourceChanged:
			_ = c.writeVolumes(ctx)
		}
	}
}

// mounts says where the container sees its volumes, which must have been written.
func (c *container) mounts(variables map[string]string) ([]runtime.Mount, error) {
	var mounts []runtime.Mount
	for _, mount := range c.spec.VolumeMounts {
		source, _ := c.pod.volumes.paths.Load(mount.Name)
		m := runtime.Mount{
			Source: source.(string), SubPath: mount.SubPath, Target: path.Clean("/" + mount.MountPath),
			// As on a node, whatever the Pod says. It also keeps a container's links away from where the node writes.
			ReadOnly: mount.ReadOnly || hasContent(c.pod.volumes.named(mount.Name)),
		}
		if mount.SubPathExpr != "" {
			m.SubPath = expand([]string{mount.SubPathExpr}, variables)[0]
		}
		if m.SubPath != "" && !filepath.IsLocal(m.SubPath) {
			return nil, fmt.Errorf("subPath %q leads out of volume %s", m.SubPath, mount.Name)
		}
		// Node agents mount the machine's /dev and /proc over their own. An empty folder there would only break them.
		if m.Target != "/" && m.Target != "/dev" && !isWithin(m.Target, "/proc") {
			mounts = append(mounts, m)
		}
	}
	return mounts, nil
}

func (v *volumes) isUntypedHostPath(m runtime.Mount) bool {
	return slices.ContainsFunc(v.pod.object.Spec.Volumes, func(volume corev1.Volume) bool {
		untyped := volume.HostPath != nil && ptr.Deref(volume.HostPath.Type, corev1.HostPathUnset) == corev1.HostPathUnset
		source, written := v.paths.Load(volume.Name)
		return untyped && written && source.(string) == m.Source
	})
}

func isWithin(path, folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") }

func hasContent(volume corev1.Volume) bool {
	return volume.Projected != nil || projections(volume) != nil
}

// named relies on the API server, which refuses a mount of a volume that the Pod lacks.
func (v *volumes) named(name string) corev1.Volume {
	all := v.pod.object.Spec.Volumes
	return all[slices.IndexFunc(all, func(volume corev1.Volume) bool { return volume.Name == name })]
}

func (v *volumes) write(ctx context.Context, c *container, volume corev1.Volume) error {
	place, err := v.create(ctx, volume)
	if err != nil {
		return err
	}
	v.paths.Store(volume.Name, place)
	if !hasContent(volume) {
		return nil
	}
	files, err := v.content(ctx, c, volume)
	if err != nil {
		return err
	}
	// This is the kubelet's own writer, so programs that watch the link ..data see what they expect.
	writer, err := volumeutil.NewAtomicWriter(place, volume.Name)
	if err != nil {
		return err
	}
	return writer.Write(files, nil)
}

// create returns the folder or file of a volume, which is empty at first. Pods share that of a PVC or a hostPath.
func (v *volumes) create(ctx context.Context, volume corev1.Volume) (string, error) {
	pod := v.pod
	place, isFile := filepath.Join(pod.dir, "volume-"+volume.Name), false
	switch {
	case volume.PersistentVolumeClaim != nil:
		claims := pod.node.client.CoreV1().PersistentVolumeClaims(pod.object.Namespace)
		pvc, err := claims.Get(ctx, volume.PersistentVolumeClaim.ClaimName, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		place = filepath.Join(pod.node.host.Request.Dir, "pvc-"+string(pvc.UID))
	case volume.HostPath != nil:
		folders := []corev1.HostPathType{corev1.HostPathUnset, corev1.HostPathDirectory, corev1.HostPathDirectoryOrCreate}
		isFile = !slices.Contains(folders, ptr.Deref(volume.HostPath.Type, corev1.HostPathUnset))
		digest := sha256.Sum256([]byte(path.Clean(volume.HostPath.Path)))
		place = filepath.Join(pod.node.host.Request.Dir, fmt.Sprintf("hostpath-%x-%t", digest[:8], isFile))
	}
	if !isFile {
		return place, os.MkdirAll(place, 0o777)
	}
	file, err := os.OpenFile(place, os.O_CREATE|os.O_RDONLY, 0o666)
	if err != nil {
		return "", err
	}
	return place, file.Close()
}

// content returns the files of a volume that has any.
func (v *volumes) content(ctx context.Context, c *container, volume corev1.Volume) (map[string]volumeutil.FileProjection, error) {
	files := map[string]volumeutil.FileProjection{}
	add := func(name string, data []byte, mode *int32) {
		// The container's user owns every file, so a file for its group has to be readable by its owner.
		files[name] = volumeutil.FileProjection{Data: data, Mode: ptr.Deref(mode, defaultMode(volume)) | 0o400}
	}
	keys := func(kind, name string, optional *bool, items []corev1.KeyToPath) error {
		data, err := v.pod.read(ctx, kind, name, optional, asFiles)
		if err != nil || len(items) == 0 {
			for key, value := range data {
				add(key, value, nil)
			}
			return err
		}
		for _, item := range items {
			if value, ok := data[item.Key]; ok {
				add(item.Path, value, item.Mode)
			} else if !ptr.Deref(optional, false) {
				return fmt.Errorf("%s %s has no key %s", kind, name, item.Key)
			}
		}
		return nil
	}
	var failures []error
	for _, p := range projections(volume) {
		switch {
		case p.Secret != nil:
			failures = append(failures, keys(kindSecret, p.Secret.Name, p.Secret.Optional, p.Secret.Items))
		case p.ConfigMap != nil:
			failures = append(failures, keys(kindConfigMap, p.ConfigMap.Name, p.ConfigMap.Optional, p.ConfigMap.Items))
		case p.ServiceAccountToken != nil:
			token, err := v.token(ctx, p.ServiceAccountToken.Audience)
			add(p.ServiceAccountToken.Path, []byte(token), nil)
			failures = append(failures, err)
		case p.DownwardAPI != nil:
			for _, item := range p.DownwardAPI.Items {
				value, err := c.downward(item.FieldRef, item.ResourceFieldRef)
				add(item.Path, []byte(value), item.Mode)
				failures = append(failures, err)
			}
		case p.ClusterTrustBundle != nil, p.PodCertificate != nil:
			v.pod.node.notes.warn(v.pod.object, "its volume "+volume.Name+" lacks the certificates that a kubelet would project into it")
		}
	}
	return files, errors.Join(failures...)
}

// token returns a token of the Pod's ServiceAccount, valid for as long as the Pod exists.
func (v *volumes) token(ctx context.Context, audience string) (string, error) {
	if token, ok := v.tokens.Load(audience); ok {
		return token.(string), nil
	}
	pod := v.pod.object
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: ptr.To[int64](tokenSeconds),
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}}
	if audience != "" {
		request.Spec.Audiences = []string{audience}
	}
	accounts := v.pod.node.client.CoreV1().ServiceAccounts(pod.Namespace)
	answer, err := accounts.CreateToken(ctx, pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	v.tokens.Store(audience, answer.Status.Token)
	return answer.Status.Token, nil
}
