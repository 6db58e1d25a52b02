#!/bin/sh
# Records what a release of Dunnage leaves behind. KUBECONFIG must name a sandbox that has no namespace "kiosk".
# Usage, in this folder: ./record.sh /path/to/dunnage format1. Dunnage 0.1.0 wrote the files format1-*.
set -eu
dunnage=$1 out=$PWD/$2
backups=$(mktemp -d)
cd source
"$dunnage" apply kiosk chart -n kiosk --yes
"$dunnage" apply kiosk chart -n kiosk -f blue.yaml --yes # It backs up the Sign "spare", and deletes it.
"$dunnage" plan kiosk chart -n kiosk -f green.yaml --out "$out-green.plan"
"$dunnage" backup create kiosk -n kiosk --backup-dir "$backups"
mv "$backups"/*.jsonl.gz "$out-signs.jsonl.gz"
rmdir "$backups"
for objects in namespace/kiosk crd/signs.kiosk.example.com clusterrole/kiosk deployment/kiosk sign/front \
	$(kubectl get secrets -n kiosk -o name); do
	echo ---
	kubectl get "$objects" -n kiosk -o yaml --show-managed-fields
done > "$out-cluster.yaml"
