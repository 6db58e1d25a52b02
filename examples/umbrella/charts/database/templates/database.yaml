apiVersion: example.com/v1
kind: Database
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
