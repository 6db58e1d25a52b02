# Widgets of other teams. They belong to no release, and must survive each step.
apiVersion: example.com/v1alpha1
kind: Widget
metadata:
  name: blue
  namespace: team-a
  labels: {team: a}
spec:
  size: 2
  colour: blue
---
apiVersion: example.com/v1alpha1
kind: Widget
metadata:
  name: red
  namespace: team-b
spec:
  size: 5
  colour: red
