apiVersion: v1
kind: ServiceAccount
metadata:
  name: dunnage
  namespace: dunnage-system
---
# For everything else that a Release needs, the controller impersonates the ServiceAccount that the Release names.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dunnage-controller
rules:
  - apiGroups: [dunnage.dev]
    resources: [releases]
    verbs: [get, list, watch, patch]
  - apiGroups: [dunnage.dev]
    resources: [releases/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [impersonate]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: dunnage-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: dunnage-controller
subjects:
  - kind: ServiceAccount
    name: dunnage
    namespace: dunnage-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dunnage-leader-election
  namespace: dunnage-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # For the notices of what a deleted namespace has left behind.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dunnage-leader-election
  namespace: dunnage-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: dunnage-leader-election
subjects:
  - kind: ServiceAccount
    name: dunnage
    namespace: dunnage-system
