# A BundleDeployment names no ServiceAccount, so it is applied with the controller's own permissions.
# With this binding, whoever may create one is an administrator of the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: dunnage-rukpak
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
  - kind: ServiceAccount
    name: dunnage
    namespace: dunnage-system
