apiVersion: batch/v1
kind: Job
metadata:
  name: widgets-widen
  namespace: crd-upgrades
spec:
  backoffLimit: 1
  template:
    spec:
      serviceAccountName: dunnage
      restartPolicy: Never
      containers:
      - name: dunnage
        image: registry.example.com/dunnage:1
        args: [crds, apply, "oci://registry.example.com/widgets:2.0.0", --phase, widen, -n, crd-upgrades, --yes]
