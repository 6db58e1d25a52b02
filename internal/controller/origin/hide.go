package origin

import (
	"encoding/base64"
	"slices"
	"strconv"
	"strings"

	"dunnage.dev/dunnage/internal/source/helm"
)

// minHidden keeps a setting such as "true" or "shop" from blanking out half a message.
const minHidden = 6

// Hider takes secret values out of a message. A template, a server or a program may quote any of them.
type Hider struct{ replacer *strings.Replacer }

// NewHider returns one for the strings in these values files.
func NewHider(files [][]byte) Hider {
	var texts []string
	for _, file := range files {
		values, _ := helm.ParseValues("", file) // The load reports a bad file.
		texts = appendTexts(texts, map[string]any(values))
	}
	slices.SortFunc(texts, func(a, b string) int { return len(b) - len(a) }) // The first that matches wins.
	var pairs []string
	for _, text := range texts {
		pairs = append(pairs, text, "(hidden)")
	}
	if pairs == nil {
		return Hider{}
	}
	return Hider{strings.NewReplacer(pairs...)}
}

// appendTexts adds each line of each string, as it is and as a message may spell it.
func appendTexts(texts []string, value any) []string {
	switch value := value.(type) {
	case map[string]any:
		for _, item := range value {
			texts = appendTexts(texts, item)
		}
	case []any:
		for _, item := range value {
			texts = appendTexts(texts, item)
		}
	case string:
		if len(value) >= minHidden {
			texts = append(texts, base64.StdEncoding.EncodeToString([]byte(value)))
		}
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= minHidden {
				quoted := strconv.Quote(line)
				texts = append(texts, line, quoted[1:len(quoted)-1])
			}
		}
	}
	return texts
}

// Hide returns the message without the values. The zero Hider has none.
func (h Hider) Hide(message string) string {
	if h.replacer == nil {
		return message
	}
	return h.replacer.Replace(message)
}
