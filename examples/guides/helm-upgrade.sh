#!/bin/sh
# Upgrades a Helm release, with its CRDs widened before and narrowed after.
# FLAGS are those that Helm and Dunnage share: --version, --repo, -f, the --set family,
# --reuse-values and --reset-values.
set -eu
[ $# -ge 3 ] || { echo "usage: $0 RELEASE NAMESPACE CHART [FLAGS...]" >&2; exit 1; }
release=$1 namespace=$2 chart=$3
shift 3

dunnage crds apply "$chart" --release "$release" -n "$namespace" --phase widen --yes "$@"
helm upgrade --install "$release" "$chart" -n "$namespace" --create-namespace --wait "$@"
dunnage crds apply "$chart" --release "$release" -n "$namespace" --phase narrow --yes "$@"
