# These Widgets come first, before their CRD, their webhook and their namespace.
apiVersion: example.com/v1alpha1
kind: Widget
metadata:
  name: front
  namespace: widgets
spec:
  size: 3
  colour: blue
---
apiVersion: example.com/v1alpha1
kind: Widget
metadata:
  name: back
  namespace: widgets
spec:
  size: 1
