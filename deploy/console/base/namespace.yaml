apiVersion: v1
kind: Namespace
metadata:
  name: dunnage-console
  labels:
    pod-security.kubernetes.io/enforce: restricted
