# Version 2 of the bundle writes its custom resources in v1, and uses a new field at once.
apiVersion: example.com/v1
kind: Widget
metadata:
  name: front
  namespace: widgets
spec:
  size: 3
  colour: blue
  finish: matt
---
apiVersion: example.com/v1
kind: Widget
metadata:
  name: back
  namespace: widgets
spec:
  size: 1
