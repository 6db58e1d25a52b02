package health

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// knownKinds is the table of popular kinds whose status follows no convention. A kind that follows one does not belong here.
func knownKinds() []knownKind {
	const hasNoStatus = "size(self.?status.orValue({})) == 0"
	return []knownKind{
		// Configuration that a controller reads, and reports on only if that is turned on.
		{
			groups: []string{"monitoring.coreos.com"},
			kinds:  []string{"ServiceMonitor", "PodMonitor", "Probe", "PrometheusRule", "ScrapeConfig", "AlertmanagerConfig"},
			static: hasNoStatus,
		},
		{groups: []string{"apiextensions.crossplane.io"}, kinds: []string{"Composition", "EnvironmentConfig"}, static: hasNoStatus},
		{groups: []string{"argoproj.io"}, kinds: []string{"AppProject", "WorkflowTemplate", "ClusterWorkflowTemplate"}, static: "true"},
		{
			groups:  []string{"networking.istio.io", "security.istio.io", "telemetry.istio.io"},
			static:  hasNoStatus,
			failing: "self.status.validationMessages.exists(m, m.level == 'ERROR')",
			shows:   "validationMessages",
		},
		// Flux does not reconcile an OCI registry, which has no index.
		{groups: []string{"source.toolkit.fluxcd.io"}, kinds: []string{"HelmRepository"}, static: "self.spec.type == 'oci'"},
		// A CronWorkflow has conditions only for its errors.
		{
			groups: []string{"argoproj.io"}, kinds: []string{"CronWorkflow"},
			static: "!self.?status.?conditions.orValue([]).exists(c, c.type.endsWith('Error') && c.status == 'True')",
		},
		// An Application also has the states of its last operation and of each of its objects.
		{
			groups: []string{"argoproj.io"}, kinds: []string{"Application"},
			failing:     "self.status.health.status == 'Degraded'",
			progressing: "self.status.health.status in ['Progressing', 'Missing']",
			ready: "self.status.health.status == 'Healthy' && " +
				"!self.status.?conditions.orValue([]).exists(c, c.type.endsWith('Error'))",
			shows: "health.status",
		},
		// An operator that is installed works, also while its upgrade awaits approval, or after its InstallPlan was cleared away.
		{
			groups: []string{"operators.coreos.com"}, kinds: []string{"Subscription"},
			ready: "has(self.status.installedCSV) && self.status.?conditions.orValue([]).all(c, " +
				"c.status != 'True' || c.type == 'InstallPlanMissing' || c.?reason.orValue('') == 'RequiresApproval')",
		},
		// InstallReady means that the install can begin.
		{
			groups: []string{"operators.coreos.com"}, kinds: []string{"ClusterServiceVersion"},
			progressing: "self.status.phase == 'InstallReady'",
			shows:       "phase",
		},
		{
			groups: []string{"cluster.x-k8s.io"}, kinds: []string{"MachineHealthCheck"},
			failing: "self.status.?currentHealthy.orValue(0) < self.status.expectedMachines",
			ready:   "self.status.currentHealthy == self.status.expectedMachines",
			shows:   "currentHealthy",
		},
		// The phase is that of the operator's work. Ceph's own health is apart from it.
		{
			groups: []string{"ceph.rook.io"}, kinds: []string{"CephCluster"},
			failing: "self.status.ceph.health in ['HEALTH_WARN', 'HEALTH_ERR']",
			shows:   "ceph.health",
		},
		// Gloo Edge may write its state as a number: pending, accepted, rejected or accepted with a warning.
		{
			groups:  []string{"gloo.solo.io", "gateway.solo.io"},
			failing: "self.status.state in [2, 3]", progressing: "self.status.state == 0", ready: "self.status.state == 1",
			shows: "reason",
		},
	}
}

// rulesFor returns the row of the table for a kind, or one with no rules.
func rulesFor(kind schema.GroupKind) knownKind {
	for _, known := range knownKinds() {
		matchesKind := len(known.kinds) == 0 || slices.Contains(known.kinds, kind.Kind)
		if matchesKind && slices.Contains(known.groups, kind.Group) {
			return known
		}
	}
	return knownKind{}
}
