package backup

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"dunnage.dev/dunnage/internal/crd/fence"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/plan"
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
	Backup *header  `json:"backup,omitempty"`
	Kind   *Section `json:"kind,omitempty"`
	// Object has one object, once for each version that shows a part of it which the others do not.
	Object []map[string]any `json:"object,omitempty"`
	End    *trailer         `json:"end,omitempty"`
}

// header is what is known of a backup before its first object.
type header struct {
	Name    string       `json:"name"`
	Release plan.Release `json:"release,omitzero"`
	Reason  string       `json:"reason,omitempty"`
	Time    time.Time    `json:"time"`
}

func headerOf(info plan.BackupInfo) header {
	return header{Name: info.Name, Release: info.Release, Reason: info.Reason, Time: info.Time}
}

// info describes the backup before any of its content has been counted.
func (h header) info() plan.BackupInfo {
	return plan.BackupInfo{Name: h.Name, Release: h.Release, Reason: h.Reason, Time: h.Time, Kinds: []plan.BackupKind{}}
}

// Section opens the objects of one kind. It has no CRD if the kind has none, or if the user could not read it.
type Section struct {
	Name   string    `json:"name"`
	CRD    *meta.CRD `json:"crd,omitempty"`
	Unread []string  `json:"unread,omitempty"`
}

type trailer struct {
	Objects int `json:"objects"`
}

// Views is one object as it reads through one or more versions. The preferred view comes first.
type Views []*unstructured.Unstructured

// Visitor receives an archive's content in order.
type Visitor struct {
	Section func(*Section) error
	Object  func(Views) error
}

func countSection(info *plan.BackupInfo, s *Section) {
	info.Kinds = append(info.Kinds, plan.BackupKind{Name: s.Name, Unread: s.Unread})
}

func countObject(info *plan.BackupInfo) {
	info.Objects++
	info.Kinds[len(info.Kinds)-1].Objects++
}

// encoder writes an archive, and counts its content into a plan.BackupInfo.
type encoder struct {
	lines *json.Encoder
	info  *plan.BackupInfo
	// index has the short keys of the first maxIndexed objects.
	index *[]string
	// beforeLine is told of each line before it is written, with its object if it has one.
	beforeLine func(*unstructured.Unstructured) error
}

func newEncoder(w io.Writer, info *plan.BackupInfo) encoder {
	lines := json.NewEncoder(w)
	lines.SetEscapeHTML(false)
	info.Kinds = []plan.BackupKind{}
	return encoder{lines, info, new([]string), func(*unstructured.Unstructured) error { return nil }}
}

func (e encoder) write(l line, object *unstructured.Unstructured) error {
	if err := e.beforeLine(object); err != nil {
		return err
	}
	return e.lines.Encode(l)
}

func (e encoder) begin() error {
	return e.write(line{Format: Format, Backup: new(headerOf(*e.info))}, nil)
}
func (e encoder) end() error { return e.write(line{End: &trailer{e.info.Objects}}, nil) }

func (e encoder) section(s *Section) error {
	countSection(e.info, s)
	saved := *s
	saved.CRD = fence.Lift(s.CRD) // A restore must not bring a write fence back.
	return e.write(line{Kind: &saved}, nil)
}

func (e encoder) object(all Views) error {
	countObject(e.info)
	if e.info.Objects <= maxIndexed {
		key := objectKey{e.info.Kinds[len(e.info.Kinds)-1].Name, all[0].GetNamespace(), all[0].GetName()}
		*e.index = append(*e.index, key.short())
	}
	var l line
	for _, view := range all {
		l.Object = append(l.Object, view.Object)
	}
	return e.write(l, all[0])
}

// decode reads an archive to its end. Its errors never quote the content, which
// may be a Secret's.
func decode(r io.Reader, visit Visitor) (plan.BackupInfo, error) {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(nil, maxLine)
	info := plan.BackupInfo{Kinds: []plan.BackupKind{}}
	begun, ended := false, false
	for number := 1; scanner.Scan() && scanner.Err() == nil; number++ {
		text := bytes.TrimSpace(scanner.Bytes())
		var l line
		var err error
		switch {
		case len(text) == 0:
		case !begun:
			var first header
			first, err = decodeHeader(text)
			info, begun = first.info(), true
		case ended || utiljson.Unmarshal(text, &l) != nil || !l.follows(info):
			err = fmt.Errorf("it is damaged at line %d", number)
		case l.Kind != nil:
			countSection(&info, l.Kind)
			err = visit.Section(l.Kind)
		case l.End != nil:
			ended = true
			if l.End.Objects != info.Objects {
				err = fmt.Errorf("it is damaged: it has %d of its %d objects", info.Objects, l.End.Objects)
			}
		default:
			countObject(&info)
			err = visit.Object(l.views())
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

// decodeHeader looks at the format first, since a later format may lay out the rest differently.
func decodeHeader(text []byte) (header, error) {
	var first struct {
		Format int             `json:"format"`
		Backup json.RawMessage `json:"backup"`
	}
	if json.Unmarshal(text, &first) != nil || first.Backup == nil {
		return header{}, errForeign
	}
	if err := blob.CheckFormat(strconv.Itoa(first.Format), Format); err != nil {
		return header{}, err
	}
	var decoded header
	if json.Unmarshal(first.Backup, &decoded) != nil {
		return header{}, errors.New("its first line is damaged")
	}
	return decoded, nil
}

// follows reports whether a line is whole, and can come after what has been read.
func (l line) follows(read plan.BackupInfo) bool {
	if l.Kind != nil {
		return l.Kind.isWhole()
	}
	for _, view := range l.views() {
		if view.GetName() == "" || view.GetKind() == "" || view.GroupVersionKind().Version == "" {
			return false
		}
	}
	isObjectOfSection := len(l.Object) > 0 && len(read.Kinds) > 0
	return l.End != nil || isObjectOfSection
}

func (s *Section) isWhole() bool {
	if s.Name == "" {
		return false
	}
	if s.CRD == nil {
		return true
	}
	return s.CRD.Name == s.Name && meta.StorageVersion(s.CRD) != ""
}

func (l line) views() Views {
	all := make(Views, len(l.Object))
	for i, content := range l.Object {
		all[i] = &unstructured.Unstructured{Object: content}
	}
	return all
}
