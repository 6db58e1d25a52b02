apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: widgets.example.com
webhooks:
- name: widgets.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    # The operator makes its own certificate, and writes the caBundle here.
    service: {name: operator, namespace: widgets, path: /validate}
  rules:
  - apiGroups: [example.com]
    apiVersions: ["*"]
    resources: [widgets]
    operations: [CREATE, UPDATE]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: operator
  namespace: widgets
spec:
  selector:
    matchLabels: {app: widget-operator}
  template:
    metadata:
      labels: {app: widget-operator}
    spec:
      serviceAccountName: operator
      containers:
      - name: manager
        image: example.com/widget-operator:2.0
        ports:
        - {name: webhook, containerPort: 9443}
---
apiVersion: v1
kind: Service
metadata:
  name: operator
  namespace: widgets
spec:
  selector: {app: widget-operator}
  ports:
  - {port: 443, targetPort: webhook}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: widget-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: widget-operator}
subjects:
- {kind: ServiceAccount, name: operator, namespace: widgets}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: widget-operator
rules:
- apiGroups: [example.com]
  resources: [widgets, widgets/status]
  verbs: [get, list, watch, update, patch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [widgets.example.com]
  verbs: [get, patch]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: operator
  namespace: widgets
---
apiVersion: v1
kind: Namespace
metadata:
  name: widgets
