apiVersion: $NS.example.com/v1
kind: Widget
metadata:
  name: front
spec:
  size: 3
