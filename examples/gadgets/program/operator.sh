#!/bin/sh
# Simulates an operator's binary: it registers its CRD at start-up, and keeps a finalizer on each Gadget.
set -e
kubectl apply --server-side --force-conflicts --field-manager gadget-operator -f "$(dirname "$0")/crd.yaml"
while sleep 1; do
	kubectl get gadgets -A --no-headers -o 'custom-columns=:metadata.namespace,:metadata.name,:metadata.deletionTimestamp' |
		while read -r namespace name deleted; do
			finalizers=null
			[ "$deleted" != '<none>' ] || finalizers='["example.com/clean-up"]'
			kubectl patch gadget "$name" -n "$namespace" --type merge -p "{\"metadata\":{\"finalizers\":$finalizers}}" >/dev/null || true
		done
done
