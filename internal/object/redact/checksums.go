package redact

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Charts put the checksum of their values into an annotation or a variable, to restart Pods. Whoever has the chart
// could try passwords until one gives that checksum. What a checksum covers cannot be told from it.

var (
	checksumName = regexp.MustCompile(`(?i)checksum|hash|sha\d|md5|secret|digest`)
	// checksum matches hexadecimal, base64 of SHA-256, and the decimal numbers of Helm's adler32sum.
	checksum = regexp.MustCompile(`^((sha\d+[:-])?[0-9a-fA-F]{8,}|[\w+/-]{43}=?)$`)
	// surelyOfData overrules notOfData, as for "checksum/image-pull-secret".
	surelyOfData = regexp.MustCompile(`(?i)checksum|secret|(config|values).?revision`)
	notOfData    = regexp.MustCompile(`(?i)image|commit|git|revision|template-hash|^(digest|sha|tag|ref|rev|app.kubernetes.io/version)$`)
	// endsInName matches the name of a setting whose value follows.
	endsInName = regexp.MustCompile(`([\w.-]+)["']?[ :=]+["']?(sha\d+:)?$`)
	// endsInImage matches an image whose digest or tag follows, and endsInURL a URL in which a commit may follow.
	endsInImage = regexp.MustCompile(`(@sha\d+|/[\w.-]+):$`)
	endsInURL   = regexp.MustCompile(`[/@]$`)
)

func namesImageOrCommit(name string) bool {
	return notOfData.MatchString(name) && !surelyOfData.MatchString(name)
}

// isChecksum reports whether a value is called a checksum, and so may be that of a secret however it is cut or spelled.
func (r *Redactor) isChecksum(at Place, value any) bool {
	return r.hasSecrets && checksum.MatchString(scalarText(value)) && checksumName.MatchString(at.name) && !namesImageOrCommit(at.name)
}

// findChecksums finds hexadecimal of a digest's length, whatever it is called, unless it belongs to an image or is a commit.
func (r *Redactor) findChecksums(at Place, text string) (spans []span) {
	if !r.hasSecrets || at.inSchema {
		return nil
	}
	const commitLength, longestName = 40, 80
	for _, run := range hexRuns(text) {
		length := run.end - run.start
		if !slices.Contains([]int{32, commitLength, 56, 63, 64, 96, 128}, length) { // A label has room for 63 characters.
			continue
		}
		before := text[max(0, run.start-longestName):run.start]
		name := endsInName.FindStringSubmatch(before)
		switch {
		case namesImageOrCommit(at.name) && !strings.Contains(before, "\n"), endsInImage.MatchString(before):
		case length == commitLength && endsInURL.MatchString(before):
		case name != nil && namesImageOrCommit(name[1]):
		default:
			spans = append(spans, run)
		}
	}
	return spans
}

// minDigestPrefix is the length of the shortest part of a digest that no text has by chance.
const minDigestPrefix = 7

// hexRuns returns the parts of a text that are hexadecimal, and long enough to be the start of a digest.
func hexRuns(text string) (runs []span) {
	for start := 0; start < len(text); start++ {
		end := start
		for end < len(text) && strings.IndexByte(hexDigits, text[end]) >= 0 {
			end++
		}
		if end-start >= minDigestPrefix {
			runs = append(runs, span{start, end})
		}
		start = end
	}
	return runs
}

// learnDigests adds the digests of a secret, and of its base64.
func (r *Redactor) learnDigests(value string) {
	for _, data := range [][]byte{[]byte(value), base64.StdEncoding.AppendEncode(nil, []byte(value))} {
		for _, sum := range []any{md5.Sum(data), sha1.Sum(data), sha256.Sum256(data), sha512.Sum512(data)} {
			digest := fmt.Sprintf("%x", sum)
			r.search(digest)
			r.addDigest(digest)
		}
	}
}

func (r *Redactor) addDigest(digest string) {
	if r.digests == nil {
		r.digests = map[string]string{}
	}
	r.digests[digest[:minDigestPrefix]] = digest
}

// findCutDigests finds the start of a known secret's digest, as "sha256sum | trunc 16" gives.
func (r *Redactor) findCutDigests(text string) []span {
	if len(r.digests) == 0 {
		return nil
	}
	return slices.DeleteFunc(hexRuns(text), func(run span) bool {
		part := strings.ToLower(text[run.start:run.end])
		return !strings.HasPrefix(r.digests[part[:minDigestPrefix]], part) || r.isName(part)
	})
}
