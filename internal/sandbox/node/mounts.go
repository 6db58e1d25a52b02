package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/internal/fileio"
)

// tokenSeconds outlasts any sandbox, so that no token needs renewing.
const tokenSeconds = 365 * 24 * 60 * 60

// mounts keeps a container's mounted files under its Pod's root.
type mounts struct {
	container *container
	written   map[string][]byte
	tokens    map[string]string // By audience.
}

// local returns where a path of the container is. It cannot lead out of the root.
func (m *mounts) local(name string) string {
	return filepath.Join(m.container.pod.root, path.Clean("/"+name))
}

// rewrite moves a mounted path in PATH or NAME=PATH under the root.
func (m *mounts) rewrite(word string) string {
	value := word
	if !path.IsAbs(word) {
		_, value, _ = strings.Cut(word, "=")
	}
	for _, mount := range m.container.spec.VolumeMounts {
		if at := path.Clean("/" + mount.MountPath); value == at || strings.HasPrefix(value, at+"/") {
			return strings.TrimSuffix(word, value) + m.container.pod.root + value
		}
	}
	return word
}

// follow keeps the files current. While a source is missing they stay as they are.
func (m *mounts) follow(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.container.sourceChanged:
			_ = m.write(ctx)
		}
	}
}

func (m *mounts) write(ctx context.Context) error {
	volumes, files := m.container.pod.object.Spec.Volumes, map[string][]byte{}
	for _, mount := range m.container.spec.VolumeMounts {
		volume := volumes[slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		content, err := m.content(ctx, volume)
		if err != nil {
			return fmt.Errorf("mount volume %s: %w", mount.Name, err)
		}
		if data, isFile := content[mount.SubPath]; isFile {
			files[m.local(mount.MountPath)] = data
			continue
		}
		if err := os.MkdirAll(m.local(mount.MountPath), 0o700); err != nil {
			return err
		}
		for name, data := range content {
			if name, under := strings.CutPrefix("/"+name, path.Clean("/"+mount.SubPath)+"/"); under || mount.SubPath == "" {
				files[m.local(mount.MountPath+"/"+name)] = data
			}
		}
	}
	for name, data := range files {
		if old, ok := m.written[name]; !ok || !bytes.Equal(old, data) {
			if err := replaceFile(name, data); err != nil {
				return err
			}
		}
	}
	for name := range m.written {
		if _, ok := files[name]; !ok {
			_ = os.Remove(name) // The program may have removed it.
		}
	}
	m.written = files
	return nil
}

// content returns a volume's files. A volume of any other type is an empty directory.
func (m *mounts) content(ctx context.Context, volume corev1.Volume) (map[string][]byte, error) {
	pod, files := m.container.pod, map[string][]byte{}
	if pvc := volume.PersistentVolumeClaim; pvc != nil {
		_, err := pod.node.client.CoreV1().PersistentVolumeClaims(pod.object.Namespace).Get(ctx, pvc.ClaimName, metav1.GetOptions{})
		return nil, err
	}
	keys := func(kind, name string, optional *bool, items []corev1.KeyToPath) error {
		data, err := pod.read(ctx, kind, name, optional)
		if err != nil || len(items) == 0 {
			maps.Copy(files, data)
			return err
		}
		for _, item := range items {
			if value, ok := data[item.Key]; ok {
				files[item.Path] = value
			} else if !ptr.Deref(optional, false) {
				return fmt.Errorf("%s %s has no key %s", kind, name, item.Key)
			}
		}
		return nil
	}
	var failures []error
	set := func(name, value string, err error) { files[name], failures = []byte(value), append(failures, err) }
	for _, p := range projections(volume) {
		switch {
		case p.Secret != nil:
			failures = append(failures, keys(kindSecret, p.Secret.Name, p.Secret.Optional, p.Secret.Items))
		case p.ConfigMap != nil:
			failures = append(failures, keys(kindConfigMap, p.ConfigMap.Name, p.ConfigMap.Optional, p.ConfigMap.Items))
		case p.ServiceAccountToken != nil:
			token, err := m.token(ctx, p.ServiceAccountToken.Audience)
			set(p.ServiceAccountToken.Path, token, err)
		case p.DownwardAPI != nil:
			for _, item := range p.DownwardAPI.Items {
				value, err := m.container.downward(item.FieldRef, item.ResourceFieldRef)
				set(item.Path, value, err)
			}
		}
	}
	return files, errors.Join(failures...)
}

// token returns a token of the Pod's ServiceAccount, valid for as long as the Pod exists.
func (m *mounts) token(ctx context.Context, audience string) (string, error) {
	if token, ok := m.tokens[audience]; ok {
		return token, nil
	}
	pod := m.container.pod.object
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: ptr.To[int64](tokenSeconds),
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}}
	if audience != "" {
		request.Spec.Audiences = []string{audience}
	}
	accounts := m.container.pod.node.client.CoreV1().ServiceAccounts(pod.Namespace)
	answer, err := accounts.CreateToken(ctx, pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	m.tokens[audience] = answer.Status.Token
	return answer.Status.Token, nil
}

// replaceFile writes a file atomically, and creates its folder.
func replaceFile(name string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	return fileio.Replace(name, data, 0o600)
}
