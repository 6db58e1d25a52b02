# The account of the Jobs that run "dunnage crds apply". Apply it once, and name your own API groups.
apiVersion: v1
kind: Namespace
metadata:
  name: crd-upgrades
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: dunnage
  namespace: crd-upgrades
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dunnage-crds
rules:
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions, customresourcedefinitions/status]
  verbs: [get, list, watch, create, update, patch]
# To scan and rewrite the stored objects.
- apiGroups: [example.com]
  resources: ["*"]
  verbs: [get, list, patch]
# To move owner references off a version that is removed: name the kinds that your custom resources own.
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, patch]
# To be sure that no volume has such a reference. Add get and patch if your custom resources own volumes.
- apiGroups: [""]
  resources: [persistentvolumeclaims, persistentvolumes]
  verbs: [list]
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshots, volumesnapshotcontents]
  verbs: [list]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [list]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: dunnage-crds
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: dunnage-crds}
subjects:
- {kind: ServiceAccount, name: dunnage, namespace: crd-upgrades}
---
# For the backups and the lock.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dunnage
  namespace: crd-upgrades
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, create, update, delete]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dunnage
  namespace: crd-upgrades
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dunnage}
subjects:
- {kind: ServiceAccount, name: dunnage, namespace: crd-upgrades}
---
# For the keys with which the backups encrypt the objects of other namespaces.
apiVersion: v1
kind: Namespace
metadata:
  name: kube-dunnage-keys
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dunnage-crds
  namespace: kube-dunnage-keys
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dunnage-crds
  namespace: kube-dunnage-keys
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dunnage-crds}
subjects:
- {kind: ServiceAccount, name: dunnage, namespace: crd-upgrades}
