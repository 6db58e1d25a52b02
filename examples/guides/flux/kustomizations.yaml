# Each waits until the one before it is ready at the same commit.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: widgets-widen
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./widgets/widen
  interval: 1h
  timeout: 15m
  prune: true
  wait: true
  force: true # A Job cannot be changed, so a new version replaces it.
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: widgets
  namespace: flux-system
spec:
  dependsOn: [{name: widgets-widen}]
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./widgets/deploy
  interval: 1h
  timeout: 15m
  prune: true
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: widgets-narrow
  namespace: flux-system
spec:
  dependsOn: [{name: widgets}]
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./widgets/narrow
  interval: 1h
  timeout: 15m
  prune: true
  wait: true
  force: true # A Job cannot be changed, so a new version replaces it.
