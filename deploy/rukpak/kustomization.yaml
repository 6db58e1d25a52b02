apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - core.rukpak.io_bundledeployments.yaml
  - binding.yaml
