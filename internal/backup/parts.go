package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// partSize is how much of an archive is in memory at once. With the line that
// passes it, it stays below a power of two, to which the compressor's window is rounded up.
const partSize = 2<<20 - 64<<10

// part is one blob of an archive. An encrypted part has nothing but objects, so the rest can be read without it.
type part struct {
	id record.Blob
	// objects is known only for a part that is encrypted.
	objects int
}

type parts []part

// partsOf reads the list of a backup's parts from its head.
func partsOf(head *corev1.Secret) parts {
	text, replaced := head.Annotations[partsAnnotation]
	if !replaced {
		text = string(head.Data[partsKey])
	}
	var all parts
	for line := range strings.Lines(text) {
		id, count, _ := strings.Cut(strings.TrimSpace(line), " ")
		objects, _ := strconv.Atoi(count) // A wrong count makes the archive's own count disagree, if it is ever used.
		all = append(all, part{record.Blob(id), objects})
	}
	return all
}

// String reverses partsOf.
func (all parts) String() string {
	var text strings.Builder
	for _, p := range all {
		text.WriteString(string(p.id))
		if p.id.Key() != "" {
			text.WriteString(" " + strconv.Itoa(p.objects))
		}
		text.WriteString("\n")
	}
	return text.String()
}

func (all parts) blobs() []record.Blob {
	ids := make([]record.Blob, len(all))
	for i, p := range all {
		ids[i] = p.id
	}
	return ids
}

// keySet is the keys of a part, in order and with spaces between them.
type keySet string

func (set keySet) list() (keys []record.Key) {
	for key := range strings.FieldsSeq(string(set)) {
		keys = append(keys, record.Key(key))
	}
	return keys
}

// partWriter stores an archive as a series of blobs. Within each kind, it gathers the objects that need the same key.
type partWriter struct {
	ctx    context.Context
	bucket blob.Bucket
	needs  keyFinder
	// pending has the lines that are not stored yet, size their length in all, and keys are those of the line being written.
	pending map[keySet][]byte
	size    int
	keys    keySet
	// isAdmin is nil until an object needs a key.
	isAdmin *bool
	parts   parts
}

// writeParts stores the archive that write makes, and then its keys.
func writeParts(ctx context.Context, bucket blob.Bucket, info *plan.BackupInfo, write func(encoder) error) (parts, error) {
	w := &partWriter{ctx: ctx, bucket: bucket, needs: newKeyFinder(ctx, bucket.Cluster, bucket.Namespace), pending: map[keySet][]byte{}}
	archive := newEncoder(w, info)
	archive.beforeLine = w.beforeLine
	if err := write(archive); err != nil {
		return nil, err
	}
	if err := w.flush(); err != nil {
		return nil, err
	}
	return w.parts, bucket.StoreKeys(ctx, record.KeysOf(w.parts.blobs()...))
}

// beforeLine picks the keys for the next line, which is an object's unless that is nil.
func (w *partWriter) beforeLine(object *unstructured.Unstructured) (err error) {
	if object != nil {
		w.keys, err = w.keysFor(object)
		return err
	}
	w.keys = ""
	if encrypted := w.size - len(w.pending[""]); encrypted > 0 {
		return w.flush() // Those objects must come before the line that ends their kind.
	}
	return nil
}

// keysFor prefers the administrators' key, which takes nothing from a team's namespace and outlasts it.
func (w *partWriter) keysFor(object *unstructured.Unstructured) (keySet, error) {
	keys, err := w.needs.keysOf(object)
	if len(keys) == 0 {
		return "", err
	}
	if w.isAdmin == nil {
		err := w.bucket.CheckKey(w.ctx, record.AdminKey)
		if err != nil && !errors.Is(err, blob.ErrNoPlaceForKey) {
			return "", err
		}
		w.isAdmin = new(err == nil)
	}
	if *w.isAdmin {
		return keySet(record.AdminKey), nil
	}
	names := make([]string, len(keys))
	for i, key := range keys {
		if err := w.bucket.CheckKey(w.ctx, key); err != nil {
			return "", fmt.Errorf("%s has to be encrypted: %w", bundle.Object{Unstructured: object}.Ref(), err)
		}
		names[i] = string(key)
	}
	return keySet(strings.Join(names, " ")), nil
}

// Write takes one whole line.
func (w *partWriter) Write(line []byte) (int, error) {
	w.pending[w.keys] = append(w.pending[w.keys], line...)
	w.size += len(line)
	if w.size < partSize {
		return len(line), nil
	}
	return len(line), w.flush()
}

// flush stores the unencrypted lines first, since they may open the kind of the others.
func (w *partWriter) flush() error {
	for _, set := range slices.Sorted(maps.Keys(w.pending)) {
		lines, keys := w.pending[set], set.list()
		if err := w.put(lines, bytes.Count(lines, []byte("\n")), keys...); err != nil {
			return err
		}
		// A blob is named after its last key, and only names lead to keys. So each other key gets a part with an empty line.
		for _, key := range keys {
			if slices.Contains(record.KeysOf(w.parts.blobs()...), key) {
				continue
			}
			if err := w.put([]byte("\n"), 0, key); err != nil {
				return err
			}
		}
	}
	clear(w.pending)
	w.size = 0
	return nil
}

func (w *partWriter) put(lines []byte, objects int, keys ...record.Key) error {
	id, err := w.bucket.Put(w.ctx, lines, keys...)
	if err == nil {
		w.parts = append(w.parts, part{id, objects})
	}
	return err
}

// partReader reverses partWriter. It leaves out the parts whose key is not available, and notes that in the backup.
type partReader struct {
	ctx     context.Context
	bucket  blob.Bucket
	parts   parts
	backup  *Backup
	omitted int
	current bytes.Reader
}

func (r *partReader) Read(into []byte) (int, error) {
	for r.current.Len() == 0 && len(r.parts) > 0 {
		data, err := r.next()
		if err != nil {
			return 0, err
		}
		r.current.Reset(data)
	}
	return r.current.Read(into)
}

func (r *partReader) next() ([]byte, error) {
	current := r.parts[0]
	data, err := r.bucket.Get(r.ctx, current.id)
	lacksKey := errors.Is(err, blob.ErrWithheld) || errors.Is(err, blob.ErrKeyLost)
	if err != nil && !lacksKey {
		return nil, err
	}
	r.parts = r.parts[1:]
	if lacksKey {
		r.omitted += current.objects
		r.backup.noteOmitted(r.omitted, err)
	}
	if len(r.parts) > 0 || r.omitted == 0 {
		return data, nil
	}
	// The last line counts the objects, and has to agree with those that were read.
	lastLine := bytes.LastIndexByte(bytes.TrimSuffix(data, []byte("\n")), '\n') + 1
	end, err := json.Marshal(line{End: &trailer{r.backup.Objects - r.omitted}})
	return slices.Concat(data[:lastLine], end, []byte("\n")), err
}
