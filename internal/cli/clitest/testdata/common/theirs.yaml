apiVersion: $NS.example.com/v1
kind: Widget
metadata: {name: blue, namespace: $NS}
spec: {size: 2, colour: blue}
