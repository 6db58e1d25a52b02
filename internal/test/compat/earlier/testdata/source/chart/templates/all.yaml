apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ randAlphaNum 16 | b64enc }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kiosk}
rules:
- {apiGroups: [kiosk.example.com], resources: [signs], verbs: [get], resourceNames: [{{ .Values.colour }}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kiosk}
spec:
  selector: {matchLabels: {app: kiosk}}
  template:
    metadata: {labels: {app: kiosk}}
    spec:
      containers:
      - name: kiosk
        image: example.com/kiosk:{{ .Values.tag }}
        envFrom: [{secretRef: {name: login}}]
---
apiVersion: kiosk.example.com/v1
kind: Sign
metadata: {name: front}
spec: {colour: {{ .Values.colour }}}
{{- if .Values.spare }}
---
apiVersion: kiosk.example.com/v1
kind: Sign
metadata: {name: spare}
spec: {colour: grey}
{{- end }}
