apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rights.yaml
  - controller.yaml
  - policy.yaml
# No image is published. Build one with "make image IMAGE=...", and name it here.
images:
  - name: example.com/dunnage
    newName: example.com/dunnage
    newTag: latest
