# Add these to the Application's own manifests. A PreSync Job that fails stops the sync.
apiVersion: batch/v1
kind: Job
metadata:
  name: widgets-presync
  namespace: crd-upgrades
  annotations:
    argocd.argoproj.io/hook: PreSync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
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
---
apiVersion: batch/v1
kind: Job
metadata:
  name: widgets-postsync
  namespace: crd-upgrades
  annotations:
    argocd.argoproj.io/hook: PostSync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
spec:
  backoffLimit: 1
  template:
    spec:
      serviceAccountName: dunnage
      restartPolicy: Never
      containers:
      - name: dunnage
        image: registry.example.com/dunnage:1
        args: [crds, apply, "oci://registry.example.com/widgets:2.0.0", --phase, narrow, -n, crd-upgrades, --yes]
