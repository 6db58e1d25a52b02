package report

import (
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

type sarifText struct {
	Text string `json:"text"`
}

type sarifRule struct {
	ID plan.Code `json:"id"`
}

type sarifResult struct {
	RuleID    plan.Code       `json:"ruleId"`
	Level     string          `json:"level"`
	Message   sarifText       `json:"message"`
	Locations []sarifLocation `json:"locations,omitempty"`
}

type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region"`
	} `json:"physicalLocation"`
}

type sarifInvocation struct {
	Successful    bool                `json:"executionSuccessful"`
	Notifications []sarifNotification `json:"toolExecutionNotifications,omitempty"`
}

type sarifNotification struct {
	Level   string    `json:"level"`
	Message sarifText `json:"message"`
}

type sarifRun struct {
	Tool struct {
		Driver struct {
			Name    string      `json:"name"`
			Version string      `json:"version"`
			Rules   []sarifRule `json:"rules"`
		} `json:"driver"`
	} `json:"tool"`
	Invocations []sarifInvocation `json:"invocations"`
	Results     []sarifResult     `json:"results"`
}

// SARIF writes the check as SARIF 2.1.0, with paths relative to the folder base.
// A finding that has no file is placed at fallback, since code scanning drops it otherwise.
func (d Check) SARIF(w io.Writer, version, base, fallback string) error {
	run := sarifRun{Results: []sarifResult{}}
	driver := &run.Tool.Driver
	driver.Name, driver.Version, driver.Rules = "dunnage", version, []sarifRule{}
	invocation := sarifInvocation{Successful: true}
	add := func(lead string, findings plan.Findings, failure string) {
		for _, f := range findings {
			if !slices.Contains(driver.Rules, sarifRule{f.Code}) {
				driver.Rules = append(driver.Rules, sarifRule{f.Code})
			}
			if f.Origin.File == "" {
				f.Origin.File = fallback
			}
			run.Results = append(run.Results, sarifResult{
				RuleID: f.Code, Level: sarifLevel(f), Message: sarifText{lead + sarifMessage(f)},
				Locations: []sarifLocation{sarifPlace(f.Origin, base)},
			})
		}
		if failure != "" {
			invocation.Successful = false
			invocation.Notifications = append(invocation.Notifications, sarifNotification{"error", sarifText{lead + failure}})
		}
	}
	add("", d.Findings, "")
	if d.Broken {
		add("", nil, d.Error)
	}
	for _, c := range d.Clusters {
		add("On "+c.title()+": ", c.Findings, c.Error)
	}
	run.Invocations = []sarifInvocation{invocation}
	return JSON(w, struct {
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}{"2.1.0", []sarifRun{run}})
}

func sarifLevel(f plan.Finding) string {
	if f.Severity == plan.Error || f.Severity == plan.Warning {
		return string(f.Severity)
	}
	return "note"
}

func sarifMessage(f plan.Finding) string {
	head := f.Summary
	if object := name(f.Ref); object != "" {
		head = object + ": " + head
	}
	all := slices.Concat([]string{head}, f.Details, []string{otherAffected(f), f.Hint})
	text := strings.Join(slices.DeleteFunc(all, func(line string) bool { return line == "" }), "\n")
	return strings.ReplaceAll(text, "](", `\](`) // In SARIF, that would end the text of a link.
}

func sarifPlace(origin bundle.Origin, base string) (l sarifLocation) {
	l.Physical.Region.StartLine = max(origin.Line, 1)
	if u, err := url.Parse(origin.File); err == nil && u.Host != "" {
		l.Physical.Artifact.URI = u.String()
		return l
	}
	u := url.URL{Path: filepath.Clean(origin.File)}
	if rel, err := filepath.Rel(base, u.Path); err == nil && filepath.IsLocal(rel) {
		u.Path = rel
	} else if filepath.IsAbs(u.Path) {
		u.Scheme = "file"
	}
	u.Path = filepath.ToSlash(u.Path)
	l.Physical.Artifact.URI = u.String()
	return l
}
