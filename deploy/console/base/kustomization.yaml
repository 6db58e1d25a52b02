# The console alone. The folders beside this one add a proxy, which signs visitors in.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: dunnage-console
resources:
  - namespace.yaml
  - console.yaml
# No image is published. Build one with "make image IMAGE=...", and name it here.
images:
  - name: example.com/dunnage
    newName: example.com/dunnage
    newTag: latest
