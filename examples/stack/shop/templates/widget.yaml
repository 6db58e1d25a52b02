apiVersion: example.com/v1alpha1
kind: Widget
metadata:
  name: {{ .Release.Name }}
spec:
  size: {{ .Values.size }}
  colour: {{ .Values.colour }}
