package report

// printUpgrade shows what the upgrade changes in the copy of a cluster. The steps have its findings.
func (d Rehearsal) printUpgrade(p *page) {
	if d.Upgrade == nil || len(entriesOf(d.Upgrade)) == 0 {
		return
	}
	changes := *d.Upgrade
	changes.Findings = nil
	p.gap()
	Plan{Cluster: Cluster{Server: "a copy of the cluster"}, Plan: &changes}.print(p)
}
