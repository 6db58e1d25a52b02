apiVersion: apps/v1
kind: Deployment
metadata:
  name: gadget-operator
  namespace: gadgets
spec:
  replicas: 1
  selector:
    matchLabels: {app: gadget-operator}
  template:
    metadata:
      labels: {app: gadget-operator}
    spec:
      serviceAccountName: gadget-operator
      terminationGracePeriodSeconds: 2
      containers:
      - {name: manager, image: "example.com/gadget-operator:1.0"}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gadget-operator
  namespace: gadgets
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gadget-operator
rules:
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, create, patch]
- apiGroups: [example.com]
  resources: [gadgets]
  verbs: [get, list, watch, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gadget-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gadget-operator}
subjects:
- {kind: ServiceAccount, name: gadget-operator, namespace: gadgets}
