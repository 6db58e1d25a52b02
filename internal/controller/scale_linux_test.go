package controller_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
)

var releaseCount = flag.Int("releases", 500, "how many releases BenchmarkReleases keeps")

// BenchmarkReleases has one controller process keep 500 releases of 20 objects, of five
// kinds. Each has a namespace, an account and a ConfigMap as its source, so they share no
// watch. A tenth have an interval of 20 s, so that the quiet minute has plans in it.
//
//	go test -run '^$' -bench Releases -benchtime 1x -timeout 30m ./internal/controller
func BenchmarkReleases(b *testing.B) {
	const repairs, memoryLimit = 20, 400e6
	releases := *releaseCount
	s := idleScene(b)
	tenants := make([]*scene, releases)
	for i := range tenants {
		f := *s.Fixture
		f.Namespace = fmt.Sprintf("%s-%d", s.Namespace, i)
		tenants[i] = &scene{TB: b, Fixture: &f, kube: s.kube, objects: s.objects}
	}
	s.check(kube.ForEach(b.Context(), tenants, func(t *scene) error {
		fields := asTenant
		if slices.Index(tenants, t)%10 == 0 {
			fields += "interval: 20s"
		}
		r := t.release("app", fields)
		r.SetLabels(map[string]string{v1.ShardLabel: s.Namespace})
		source := t.one(`{apiVersion: v1, kind: ConfigMap, metadata: {name: app-source, namespace: $NS}, data: {all.yaml: %q}}`, fixture.YAML(t.twenty()...))
		for _, o := range []object{sandboxtest.Ref("v1", "Namespace", "", t.Namespace), t.binding("RoleBinding", "tenant", "ClusterRole", "cluster-admin"), source, r} {
			if err := s.kube.TryApply(o); err != nil {
				return err
			}
		}
		return nil
	}))

	listener := s.listen()
	address := listener.Addr().String()
	s.check(listener.Close())
	started := time.Now()
	process, _ := s.command(s.own.Host, "--leader-elect=false", "--metrics-address", address)
	metric := func(pattern string) (sum float64) {
		var text string
		sandboxtest.Eventually(b, func() (err error) { text, err = fetch(address, "/metrics"); return err })
		return sumOf(pattern, text)
	}
	for metric(`dunnage_release_ready\{.*\}`) < float64(releases) {
		if time.Sleep(time.Second); time.Since(started) > 20*time.Minute {
			b.Fatal("the releases do not converge")
		}
	}
	converged := time.Since(started)
	busy := metric("process_cpu_seconds_total")

	const writes, runs = `rest_client_requests_total\{.*method="(?:POST|PUT|PATCH|DELETE)"\}`, `dunnage_run_duration_seconds_count\{.*\}`
	time.Sleep(5 * time.Second) // For the last events.
	wrote, ran, spent := metric(writes), metric(runs), metric("process_cpu_seconds_total")
	if wrote < float64(releases*20) {
		b.Fatalf("only %.0f writes were counted", wrote)
	}
	time.Sleep(time.Minute)
	wrote, ran, spent = metric(writes)-wrote, metric(runs)-ran, metric("process_cpu_seconds_total")-spent

	var took []time.Duration
	for i := range repairs {
		t := tenants[i*releases/repairs]
		settings, edited := t.settings("settings-0", ""), time.Now()
		t.patch(settings, "data: {key: edited}")
		for live := settings; live.Object["data"].(map[string]any)["key"] != "1"; time.Sleep(10 * time.Millisecond) {
			var err error
			if live, err = s.kube.Get(settings); err != nil || time.Since(edited) > time.Minute {
				b.Fatalf("no repair: %v", err)
			}
		}
		took = append(took, time.Since(edited))
	}
	slices.Sort(took)

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid))
	s.check(err)
	peak := sumOf("VmHWM:", string(status)) * 1024
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(converged.Seconds(), "s-to-converge")
	b.ReportMetric(busy, "cpu-s-to-converge")
	b.ReportMetric(peak/1e6, "MB-peak")
	b.ReportMetric(sumOf("VmRSS:", string(status))*1024/1e6, "MB-at-end")
	b.ReportMetric(sumOf("RssFile:", string(status))*1024/1e6, "MB-of-it-program")
	b.ReportMetric(wrote, "writes/quiet-minute")
	b.ReportMetric(ran, "plans/quiet-minute")
	b.ReportMetric(spent, "cpu-s/quiet-minute")
	b.ReportMetric(took[repairs/2].Seconds(), "s-median-repair")
	b.ReportMetric(took[repairs-1].Seconds(), "s-worst-repair")
	if peak > memoryLimit || wrote > 0 {
		b.Errorf("%.0f MB at the peak, and %.0f writes in the quiet minute", peak/1e6, wrote)
	}
}

// twenty has a Deployment with no replicas: the sandbox's node is not what is measured.
func (s *scene) twenty() []object {
	deployment := s.deployment("app", anyImage)
	deployment.Object["spec"].(map[string]any)["replicas"] = int64(0)
	objects := []object{deployment, s.role("app", `{apiGroups: [""], resources: [pods], verbs: [get]}`), s.one(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}`)}
	for i := range 5 {
		objects = append(objects, s.secret(fmt.Sprint("secret-", i), "key", "1"))
	}
	for i := range 12 {
		objects = append(objects, s.settings(fmt.Sprint("settings-", i), "1"))
	}
	return objects
}

// sumOf adds up the numbers that follow a pattern at the start of a line.
func sumOf(pattern, text string) (sum float64) {
	for _, match := range regexp.MustCompile(`(?m)^`+pattern+`\s+(\S+)`).FindAllStringSubmatch(text, -1) {
		number, _ := strconv.ParseFloat(match[1], 64)
		sum += number
	}
	return sum
}
