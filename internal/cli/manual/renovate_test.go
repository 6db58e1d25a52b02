package manual

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
)

// Renovate's patterns are in RE2, as Go's are.
func TestTheRenovateRuleFindsPinnedSources(t *testing.T) {
	var config struct {
		CustomManagers []struct{ MatchStrings []string }
	}
	data, err := os.ReadFile("../../../examples/guides/renovate.json")
	if err == nil {
		err = json.Unmarshal(data, &config)
	}
	if err != nil {
		t.Fatal(err)
	}
	digest := "sha256:" + strings.Repeat("a", 64)
	for line, want := range map[string]string{
		"- oci://example.com/shop:1.4.0":                           "example.com/shop 1.4.0",
		`args: [crds, apply, "oci://example.com:5000/a/b:v2", -y]`: "example.com:5000/a/b v2",
		"- oci://example.com/shop:1.4.0@" + digest + "//deploy":    "example.com/shop 1.4.0 " + digest,
		"- https://example.com/team/shop//deploy?ref=v1.4.0":       "https://example.com/team/shop v1.4.0",
		"- location: https://example.com/shop.git?ref=1.4.0-rc.1":  "https://example.com/shop.git 1.4.0-rc.1",
		"- oci://example.com:5000/shop":                            "",
		"- https://example.com/team/shop?ref=main":                 "",
	} {
		var got string
		for _, manager := range config.CustomManagers {
			if match := regexp.MustCompile(manager.MatchStrings[0]).FindStringSubmatch(line + "\n"); match != nil {
				got += strings.TrimSpace(strings.Join(match[1:], " "))
			}
		}
		if got != want {
			t.Errorf("%s: found %q, want %q", line, got, want)
		}
	}
}
