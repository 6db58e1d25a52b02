package backup

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"dunnage.dev/dunnage/internal/crd/fence"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
)

// Format is the version of the archive that Create writes, and the newest that is read.
const Format = 1

// maxLine is far above what a server stores of one object, in all its versions.
const maxLine = 32 << 20

var errForeign = errors.New("it is not a backup that Dunnage wrote")

// line is one line of an archive: the header, a section, an object of the last
// section, or the end.
type line struct {
	Format int      `json:"format,omitempty"`
	Backup *Header  `json:"backup,omitempty"`
	Kind   *section `json:"kind,omitempty"`
	// Object is one object, as each of the versions that show more of it gives it.
	Object []map[string]any `json:"object,omitempty"`
	End    *trailer         `json:"end,omitempty"`
}

// section opens the objects of one kind.
type section struct {
	Name   string    `json:"name"`
	CRD    *meta.CRD `json:"crd,omitempty"`
	Unread []string  `json:"unread,omitempty"`
}

type trailer struct {
	Objects int `json:"objects"`
}

// views is one object in at least one version, the preferred one first.
type views []*unstructured.Unstructured

// visitor receives an archive's content in order.
type visitor struct {
	section func(*section) error
	object  func(views) error
}

func (i *Info) countSection(s *section) {
	i.Kinds = append(i.Kinds, KindInfo{Name: s.Name, Unread: s.Unread})
}

func (i *Info) countObject() {
	i.Objects++
	i.Kinds[len(i.Kinds)-1].Objects++
}

// encoder writes an archive, and counts its content into an Info.
type encoder struct {
	lines *json.Encoder
	info  *Info
	// index has the short keys of the first maxIndexed objects.
	index *[]string
	// beforeLine is told of each line before it is written, with its object if it has one.
	beforeLine func(*unstructured.Unstructured) error
}

func newEncoder(w io.Writer, info *Info) encoder {
	lines := json.NewEncoder(w)
	lines.SetEscapeHTML(false)
	info.Kinds = []KindInfo{}
	return encoder{lines, info, new([]string), func(*unstructured.Unstructured) error { return nil }}
}

func (e encoder) write(l line, object *unstructured.Unstructured) error {
	if err := e.beforeLine(object); err != nil {
		return err
	}
	return e.lines.Encode(l)
}

func (e encoder) begin() error { return e.write(line{Format: Format, Backup: &e.info.Header}, nil) }
func (e encoder) end() error   { return e.write(line{End: &trailer{e.info.Objects}}, nil) }

func (e encoder) section(s *section) error {
	e.info.countSection(s)
	saved := *s
	saved.CRD = fence.Lift(s.CRD) // A restore must not bring a write fence back.
	return e.write(line{Kind: &saved}, nil)
}

func (e encoder) object(all views) error {
	e.info.countObject()
	if e.info.Objects <= maxIndexed {
		*e.index = append(*e.index, objectKey{e.info.Kinds[len(e.info.Kinds)-1].Name, all[0].GetNamespace(), all[0].GetName()}.short())
	}
	var l line
	for _, view := range all {
		l.Object = append(l.Object, view.Object)
	}
	return e.write(l, all[0])
}

// decode reads an archive to its end. Its errors never quote the content, which
// may be a Secret's.
func decode(r io.Reader, visit visitor) (Info, error) {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(nil, maxLine)
	info := Info{Kinds: []KindInfo{}}
	begun, ended := false, false
	for number := 1; scanner.Scan() && scanner.Err() == nil; number++ {
		text := bytes.TrimSpace(scanner.Bytes())
		var l line
		var err error
		switch {
		case len(text) == 0:
		case !begun:
			info.Header, err = decodeHeader(text)
			begun = true
		case ended || utiljson.Unmarshal(text, &l) != nil || !l.follows(info):
			err = fmt.Errorf("it is damaged at line %d", number)
		case l.Kind != nil:
			info.countSection(l.Kind)
			err = visit.section(l.Kind)
		case l.End != nil:
			ended = true
			if l.End.Objects != info.Objects {
				err = fmt.Errorf("it is damaged: it has %d of its %d objects", info.Objects, l.End.Objects)
			}
		default:
			info.countObject()
			err = visit.object(l.views())
		}
		if err != nil {
			return info, err
		}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return info, fmt.Errorf("it has a line of more than %d MiB", maxLine>>20)
	case err != nil && !errors.Is(err, io.ErrUnexpectedEOF):
		return info, err
	case err == nil && !begun:
		return info, errForeign
	case err != nil || !ended:
		return info, errors.New("it is damaged: its end is cut off")
	}
	return info, nil
}

// decodeHeader looks at the format first, since a later one may lay out the rest differently.
func decodeHeader(text []byte) (Header, error) {
	var first struct {
		Format int             `json:"format"`
		Backup json.RawMessage `json:"backup"`
	}
	if json.Unmarshal(text, &first) != nil || first.Backup == nil {
		return Header{}, errForeign
	}
	if err := blob.CheckFormat(strconv.Itoa(first.Format), Format); err != nil {
		return Header{}, err
	}
	var header Header
	if json.Unmarshal(first.Backup, &header) != nil {
		return Header{}, errors.New("its first line is damaged")
	}
	return header, nil
}

// follows reports whether a line is whole, and can come after what has been read.
func (l line) follows(read Info) bool {
	if l.Kind != nil {
		return l.Kind.Name != "" && (l.Kind.CRD == nil || l.Kind.CRD.Name == l.Kind.Name && meta.StorageVersion(l.Kind.CRD) != "")
	}
	for _, view := range l.views() {
		if view.GetName() == "" || view.GetKind() == "" || view.GroupVersionKind().Version == "" {
			return false
		}
	}
	return l.End != nil || len(l.Object) > 0 && len(read.Kinds) > 0
}

func (l line) views() views {
	all := make(views, len(l.Object))
	for i, content := range l.Object {
		all[i] = &unstructured.Unstructured{Object: content}
	}
	return all
}
